"""Run a real client the way a sandbox would: with only variables to tell it of the proxy."""

import subprocess

import pytest

from tests.support.origins import HttpOrigin
from tests.support.policies import API, BLOCKED
from tests.support.tools import clean_environment, require

CA_VARIABLES = ["CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"]


@pytest.fixture(params=["http", "https"])
def registry(request, ca):
    """An origin that answers to the listed and the unlisted name alike."""
    tls = ca.server_context(API, BLOCKED) if request.param == "https" else None
    with HttpOrigin(tls=tls) as origin:
        yield origin


@pytest.fixture
def run(proxy, ca, tmp_path):
    """`run(program, *arguments, fails=False)` runs in `tmp_path` and returns the output."""
    variables = clean_environment(tmp_path)
    variables |= dict.fromkeys(["http_proxy", "https_proxy"], proxy.url)
    variables |= dict.fromkeys(CA_VARIABLES, str(ca.path))

    def run(program, *arguments, fails=False, env=None):
        result = subprocess.run(
            [require(program), *map(str, arguments)],
            cwd=tmp_path,
            env=variables | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=90,
        )
        assert (result.returncode != 0) == fails, result.stdout
        return result.stdout

    return run


@pytest.fixture
def assert_refused(proxy, registry):
    """Check that the client's attempt on the unlisted host was logged and got nowhere."""

    def check():
        assert proxy.log.decisions(host=BLOCKED, decision="deny", reason="host_not_allowed")
        assert BLOCKED not in proxy.lookups()
        assert registry.dialled() == 0

    return check
