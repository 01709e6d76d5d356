"""Fixtures for every suite. A test that takes `proxy` or `launch` runs once for each way in.

In tests/wire and tests/listener it runs again inside opened TLS: see `pytest_generate_tests`.
"""

import signal
from contextlib import ExitStack
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

from tests.support.inside_tls import OpeningProxy, any_name  # noqa: E402
from tests.support.origins import HttpOrigin, TcpOrigin  # noqa: E402
from tests.support.policies import API, BLOCKED, OTHER  # noqa: E402
from tests.support.proxy import Proxy  # noqa: E402
from tests.support.tls import Authority  # noqa: E402

_UNTIMED = {"deadline": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("seeded", derandomize=True, database=None, **_UNTIMED)
settings.load_profile("seeded")


def pytest_configure(config):
    # After `&` or `nohup` these are ignored, which children inherit. They do not inherit a handler.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    config.addinivalue_line("markers", "unopened(why): has no meaning inside opened TLS")
    config.addinivalue_line("markers", "also_opened: worth a second proxy, inside opened TLS")


def pytest_generate_tests(metafunc):
    """Starting a proxy is costly, so a test that launches its own has to ask for the second run."""
    test = metafunc.definition
    is_on_the_wire = test.path.parent.name in ("wire", "listener")
    is_wanted = "proxy" in metafunc.fixturenames or test.get_closest_marker("also_opened")
    chooses = any("opened" in mark.args[0] for mark in test.iter_markers("parametrize"))
    if is_on_the_wire and is_wanted and not (chooses or test.get_closest_marker("unopened")):
        metafunc.parametrize("opened", [False, True], ids=["clear", "opened"])


@pytest.fixture
def opened():
    """Whether the proxy has --inspect, and its clients and origins speak TLS."""
    return False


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

    def start(stack, way, *policy, must_start=True, opened=False, **options):
        kind = OpeningProxy if opened else Proxy
        proxy = kind(way, tmp_path_factory.mktemp(way), home, *policy, **options)
        stack.callback(proxy.stop)
        assert proxy.wait_for_start() or not must_start, proxy.process.output
        return proxy

    return start


@pytest.fixture(scope="session")
def shared_proxy(start_proxy, ca):
    with ExitStack() as stack:
        start = cache(lambda way, x: start_proxy(stack, way, opened=x, upstream_ca=ca.path))
        yield lambda way, opened=False: start(way, opened)


@pytest.fixture
def proxy(shared_proxy, way, opened):
    """A proxy on the standard policy, which outlives the test: leave its files and limits alone."""
    proxy = shared_proxy(way, opened)
    proxy.start_afresh()
    yield proxy
    proxy.verify()
    assert proxy.process.running, proxy.process.output


@pytest.fixture
def launch(start_proxy, way, opened, ca):
    """`launch(policy, **options)` starts a proxy for this test alone."""
    usual = {"opened": True, "upstream_ca": ca.path} if opened else {}
    with ExitStack() as stack:
        yield lambda *policy, **options: start_proxy(stack, way, *policy, **usual | options)


@pytest.fixture
def origin(opened, ca):
    with HttpOrigin(tls=any_name(ca) if opened else None) as origin:
        yield origin


@pytest.fixture
def tls_origin(ca):
    with HttpOrigin(tls=ca.server_context(API, OTHER, BLOCKED)) as origin:
        yield origin


@pytest.fixture
def tcp_origin(opened, ca):
    """Echoes whatever it is sent."""
    with TcpOrigin(tls=any_name(ca) if opened else None) as origin:
        yield origin
