import sys

import pytest

from tests.clients.routes import opened_only
from tests.clients.servers import pip_index
from tests.support.policies import API, BLOCKED

pytestmark = opened_only


@pytest.fixture
def install(run, registry):
    registry.app = pip_index

    def install(host, **how):
        options = ["--no-config", "--python", sys.executable, "--target", "site"]
        options += ["--index-url", registry.url(host, "/simple/")]
        return run("uv", "pip", "install", *options, "sample", **how)

    return install


def test_install(install, tmp_path):
    install(API)
    assert (tmp_path / "site/sample.py").read_text() == "ANSWER = 42\n"


def test_an_unlisted_index_is_refused(install, assert_refused):
    assert "403" in install(BLOCKED, fails=True)
    assert_refused()
