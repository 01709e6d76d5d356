import random

from tests.clients.routes import REFUSAL, opened_only
from tests.support.messages import response
from tests.support.origins import HELLO
from tests.support.policies import BLOCKED

CURL = "curl", "--silent", "--show-error", "--fail"


def test_fetch(run, registry):
    assert run(*CURL, registry.url()) == HELLO.decode()


def test_upload(run, registry, tmp_path):
    data = random.Random(0).randbytes(2_000_000)  # large enough for Expect: 100-continue
    (tmp_path / "upload").write_bytes(data)
    run(*CURL, "--upload-file", "upload", "--expect100-timeout", 0.1, registry.url())
    assert registry.requests[0].body == data


def test_an_unlisted_host_is_refused(run, registry, assert_refused):
    assert "403" in run(*CURL, registry.url(BLOCKED), fails=True)
    assert_refused()


@opened_only
def test_it_shows_the_body_of_a_refusal(run, registry):
    assert run("curl", "--silent", registry.url(BLOCKED)).startswith(f"{REFUSAL}. ")


def test_a_redirect_to_an_unlisted_host_is_refused(run, registry, proxy):
    registry.app = lambda _: response(headers={"Location": registry.url(BLOCKED)}, status=302)
    assert "403" in run(*CURL, "--location", registry.url(), fails=True)
    assert [x["decision"] for x in proxy.log.decisions(parent=None)] == ["allow", "deny"]
    assert len(registry.requests) == 1
