"""Run a real client the way a sandbox would: with nothing but the output of `egressgate env`."""

import os
import subprocess
from contextlib import ExitStack
from functools import cache
from unittest.mock import patch

import pytest

from tests.clients.routes import OPENED, ROUTES
from tests.support.origins import HttpOrigin
from tests.support.policies import API, BLOCKED
from tests.support.sandbox_env import exported_by, run_env
from tests.support.tools import clean_environment, require

AWKWARD_FOLDER = "trüst #1; 100%20 $x"  # each client has its own way to misread a path


@pytest.fixture(params=ROUTES)
def route(request):
    return request.param


@pytest.fixture(scope="session")
def set_ups(shared_proxy, start_proxy, ca, tmp_path_factory):
    """For each route, one proxy and its sandboxes' variables."""

    def set_up(route):
        home = tmp_path_factory.mktemp("sandbox")
        if route == OPENED:
            # The client is not told of the origins' CA, so it can succeed only in opened TLS.
            options = {"inspect": True, "ca_dir": home / "ca", "upstream_ca": ca.path}
            proxy, trust = start_proxy(stack, "serve", **options), []
        else:
            proxy, trust = shared_proxy(route), ["--upstream-ca", ca.path]
        done = run_env(home, "--proxy", proxy.url, "--ca-dir=ca", "--out", AWKWARD_FOLDER, *trust)
        return proxy, exported_by(done.stdout)

    with ExitStack() as stack:
        yield cache(set_up)


@pytest.fixture
def proxy(set_ups, route):
    proxy, _ = set_ups(route)
    proxy.start_afresh()
    yield proxy
    proxy.verify()
    assert proxy.process.running, proxy.process.output


@pytest.fixture
def variables(set_ups, route, proxy, tmp_path):
    return clean_environment(tmp_path) | set_ups(route)[1]


@pytest.fixture
def in_sandbox(variables):
    """For a client that is a Python library."""
    with patch.dict(os.environ, variables, clear=True):
        yield


@pytest.fixture(params=["http", "https"])
def registry(request, ca):
    """An origin that answers to the listed and the unlisted name alike."""
    tls = ca.server_context(API, BLOCKED) if request.param == "https" else None
    with HttpOrigin(tls=tls) as origin:
        yield origin


@pytest.fixture
def run(variables, tmp_path):
    """`run(program, *arguments, fails=False)` runs in `tmp_path` and returns the output."""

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
