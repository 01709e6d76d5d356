"""These tests are for `serve` alone. Those that take `proxy` also run on the path for macOS."""

from contextlib import ExitStack
from functools import cache

import pytest

from tests.listener.tools import PORTABLE, planted


@pytest.fixture
def way():
    return "serve"


@pytest.fixture(scope="session")
def portable_proxy(start_proxy, ca, tmp_path_factory):
    env = planted(tmp_path_factory.mktemp("portable"), PORTABLE)
    with ExitStack() as stack:
        yield cache(lambda x: start_proxy(stack, "serve", opened=x, upstream_ca=ca.path, env=env))


@pytest.fixture(params=["native", "portable"])
def proxy(request, shared_proxy, portable_proxy, opened):
    proxy = shared_proxy("serve", opened) if request.param == "native" else portable_proxy(opened)
    proxy.start_afresh()
    yield proxy
    proxy.verify()
    assert proxy.process.running, proxy.process.output
