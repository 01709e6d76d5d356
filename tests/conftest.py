"""Fixtures for every suite. A test that takes `proxy` or `launch` runs once for each way in."""

from contextlib import ExitStack
from functools import cache

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

from tests.support.origins import HttpOrigin, TcpOrigin  # noqa: E402
from tests.support.policies import API, BLOCKED, OTHER  # noqa: E402
from tests.support.proxy import Proxy  # noqa: E402
from tests.support.tls import Authority  # noqa: E402

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(params=["serve", "mitmdump"])
def way(request):
    return request.param


@pytest.fixture(scope="session")
def ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture(scope="session")
def start_proxy(tmp_path_factory):
    """Start a proxy that lives as long as an ExitStack."""
    home = tmp_path_factory.mktemp("home")  # shared, so that mitmproxy makes its CA once

    def start(stack, way, *policy, must_start=True, **options):
        proxy = Proxy(way, tmp_path_factory.mktemp(way), home, *policy, **options)
        stack.callback(proxy.stop)
        assert proxy.wait_for_start() or not must_start, proxy.process.output
        return proxy

    return start


@pytest.fixture(scope="session")
def shared_proxy(start_proxy, ca):
    with ExitStack() as stack:
        yield cache(lambda way: start_proxy(stack, way, upstream_ca=ca.path))


@pytest.fixture
def proxy(shared_proxy, way):
    """A proxy on the standard policy, which outlives the test: leave its files and limits alone."""
    proxy = shared_proxy(way)
    proxy.start_afresh()
    yield proxy
    proxy.verify()
    assert proxy.process.running, proxy.process.output


@pytest.fixture
def launch(start_proxy, way):
    """`launch(policy, **options)` starts a proxy for this test alone."""
    with ExitStack() as stack:
        yield lambda *policy, **options: start_proxy(stack, way, *policy, **options)


@pytest.fixture
def origin():
    with HttpOrigin() as origin:
        yield origin


@pytest.fixture
def tls_origin(ca):
    with HttpOrigin(tls=ca.server_context(API, OTHER, BLOCKED)) as origin:
        yield origin


@pytest.fixture
def tcp_origin():
    """Echoes whatever it is sent."""
    with TcpOrigin() as origin:
        yield origin
