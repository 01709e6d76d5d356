import random
import subprocess
from email import message_from_bytes

import pytest

from tests.clients.routes import OPENED, REFUSAL
from tests.support.messages import response
from tests.support.policies import BLOCKED
from tests.support.tools import clean_environment, require

NO_SYSTEM_CONFIG = {"GIT_CONFIG_NOSYSTEM": "1"}


def smart_http(root):
    """An app that serves the repositories under `root` through git's own CGI program."""

    def app(request):
        path, _, query = request.target.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "tester",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        }
        output = subprocess.check_output(
            [require("git"), "http-backend"],
            input=request.body,
            env=clean_environment(root) | NO_SYSTEM_CONFIG | variables,
        )
        head, _, body = output.partition(b"\r\n\r\n")
        return response(body, dict(message_from_bytes(head)))

    return app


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
