from tests.clients.routes import REFUSAL
from tests.support.origins import HELLO
from tests.support.policies import BLOCKED


def test_fetch(run, registry, tmp_path):
    run("wget", registry.url(path="/hello"))
    assert (tmp_path / "hello").read_bytes() == HELLO


def test_an_unlisted_host_is_refused_by_name(run, registry, assert_refused):
    assert REFUSAL in run("wget", registry.url(BLOCKED), fails=True)
    assert_refused()
