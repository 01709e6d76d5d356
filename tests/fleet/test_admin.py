"""Health and metrics."""

from contextlib import ExitStack

import pytest

from tests.fleet.site import ask, connect, login, status
from tests.fleet.watching import ADMIN, Metrics, admin, admin_port
from tests.support.marks import serve_only
from tests.support.policies import API, BLOCKED
from tests.support.ports import reserved_port
from tests.support.proxy import echoes
from tests.support.stream import Stream
from tests.support.tls import client_hello
from tests.support.waiting import wait_until

pytestmark = serve_only
AWKWARD = 'a "b"\\ ü'


@pytest.fixture(scope="module")
def shared_proxy(start_proxy, shared_site):
    shared_site.write(AWKWARD, API, "127.0.0.1", "localhost")
    with ExitStack() as stack:
        proxy = start_proxy(stack, "serve", None, admin=ADMIN, **shared_site.options)
        yield lambda *_: proxy


def test_the_pages_answer_and_are_not_logged(proxy):
    paths = ["/healthz", "/readyz?verbose", "/metrics", "/", "/metrics/x"]
    assert [admin(proxy, x).status for x in paths] == [200, 200, 200, 404, 404]
    assert admin(proxy, "/healthz", "POST").status == 501
    assert proxy.log.records() == []


def test_idle_and_garbled_clients_do_not_fail_a_health_check(proxy):
    with ExitStack() as stack:
        for data in [b""] * 80 + [b"\xff\x00\r\n\r\n", b"x" * 20_000, client_hello(API)]:
            stack.enter_context(Stream.dial(admin_port(proxy)).send(data).sock)
        assert admin(proxy, "/healthz").status == 200


def test_metrics_agree_with_the_log_and_name_no_host_or_sandbox(proxy, origin):
    before, headers = Metrics(proxy), login(AWKWARD)
    assert status(proxy, origin.url(API), headers) == 200
    assert status(proxy, origin.url(BLOCKED), headers) == 403
    assert status(proxy, origin.url(API)) == 407
    with reserved_port() as port:
        assert status(proxy, f"http://{API}:{port}/", headers) == 502
    tunnel = connect(proxy, origin.authority(), headers).stream
    assert ask(tunnel, origin.url()).status == 200
    tunnel.close()
    proxy.log.wait_for_closes()
    after = Metrics(proxy)

    def growth(name, **labels):
        return after(name, **labels) - before(name, **labels)

    assert growth("decisions_total", environment=AWKWARD, decision="allow") == 4
    assert growth("decisions_total", environment=AWKWARD, reason="host_not_allowed") == 1
    assert growth("decisions_total", environment="", reason="unauthenticated") == 1
    assert growth("errors_total", error="connection_refused") == 1
    assert growth("request_duration_seconds_count") == 3
    for way in ("up", "down"):
        logged = sum(x[f"bytes_{way}"] for x in proxy.log.records("close", parent=None))
        assert growth("bytes_total", direction=way) == logged > 0
    assert after("environments") == 3
    assert not [x for x in ("example", "job-1", "127.0.0.1") if x in after.text]


def test_an_open_tunnel_is_counted_as_it_goes_and_only_once(proxy, tcp_origin):
    wait_until(lambda: Metrics(proxy)("open_connections") == 0, "earlier connections to close")
    before, hello = Metrics(proxy), client_hello(API)
    tunnel = connect(proxy, tcp_origin.authority(), login()).stream
    assert echoes(tunnel, hello)
    during = Metrics(proxy)
    assert during("open_connections") == 1
    tunnel.close()
    wait_until(lambda: Metrics(proxy)("open_connections") == 0, "the tunnel to close")
    expected = before("bytes_total") + 2 * len(hello)
    assert during("bytes_total") == Metrics(proxy)("bytes_total") == expected


@pytest.mark.parametrize("host", [API, "127.0.0.1", "localhost"])
def test_no_sandbox_reaches_it_through_the_proxy(proxy, host):
    target, headers = f"{host}:{admin_port(proxy)}", login(AWKWARD)
    for reply in (proxy.get(f"http://{target}/metrics", headers), connect(proxy, target, headers)):
        assert reply.refusal == (403, "private_dest_ip")
        assert "own ports" in reply.text
