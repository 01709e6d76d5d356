import os

import pytest

from tests.clients.servers import pip_index
from tests.support.policies import API, BLOCKED


@pytest.fixture
def install(run, registry):
    registry.app = pip_index

    def install(host, **how):
        options = ["--disable-pip-version-check", "--no-cache-dir", "--retries", 0]
        options += ["--index-url", registry.url(host, "/simple/"), "--target", "site"]
        if registry.url().startswith("http:"):
            options += ["--trusted-host", host]
        return run("pip", "install", *options, "sample", env={"PIP_CONFIG_FILE": os.devnull}, **how)

    return install


def test_install(install, tmp_path):
    install(API)
    assert (tmp_path / "site/sample.py").read_text() == "ANSWER = 42\n"


def test_an_unlisted_index_is_refused(install, assert_refused):
    install(BLOCKED, fails=True)
    assert_refused()
