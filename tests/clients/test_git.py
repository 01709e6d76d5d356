import random

import pytest

from tests.clients.routes import OPENED, REFUSAL
from tests.clients.servers import NO_SYSTEM_CONFIG, smart_http
from tests.support.policies import BLOCKED


@pytest.fixture
def git(run):
    identity = ["-c", "user.name=Tester", "-c", "user.email=tester@example.com"]
    return lambda *arguments, **how: run("git", *identity, *arguments, env=NO_SYSTEM_CONFIG, **how)


def test_a_chunked_push_and_a_fetch(git, registry, tmp_path):
    registry.app = smart_http(tmp_path)
    url = registry.url(path="/remote.git")
    data = random.Random(0).randbytes(2_000_000)  # more than git will buffer to learn its size
    git("init", "--bare", "--initial-branch=main", "remote.git")
    git("init", "--initial-branch=main", "ours")
    (tmp_path / "ours/data").write_bytes(data)
    git("-C", "ours", "add", "data")
    git("-C", "ours", "commit", "--message", "Add data")

    git("-C", "ours", "push", url, "main")
    assert any(r.headers.get("transfer-encoding") == "chunked" for r in registry.requests)
    git("clone", url, "theirs")
    assert (tmp_path / "theirs/data").read_bytes() == data


def test_an_unlisted_remote_is_refused(git, registry, route, assert_refused):
    said = git("clone", registry.url(BLOCKED, "/remote.git"), fails=True)
    assert (f"remote: {REFUSAL}" if route == OPENED else "403") in said
    assert_refused()
