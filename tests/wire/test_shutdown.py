"""`serve` on SIGTERM and SIGINT."""

import signal

import pytest

from tests.support.decision_log import has
from tests.support.marks import serve_only
from tests.support.messages import response
from tests.support.policies import API
from tests.support.tls import client_hello
from tests.support.waiting import wait_until

pytestmark = serve_only


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda s: s.name)
def test_a_signal_ends_an_idle_proxy_cleanly(launch, number):
    proxy = launch()
    proxy.process.signal(number)
    assert proxy.process.wait() == 0


def test_sigterm_stops_accepting_drains_and_closes_the_rest(launch, origin, tcp_origin):
    proxy = launch()
    origin.app = lambda _: response(headers={"Content-Length": 4})
    download = proxy.get(origin.url())
    endless = proxy.echo_tunnel(tcp_origin)

    proxy.process.signal(signal.SIGTERM)
    wait_until(proxy.refuses_connections, "the port to close")
    origin.connections[0].send(b"rest")
    assert download.body == b"rest"

    assert endless.read_until_cut() == b""
    assert proxy.process.wait() == 0
    has(proxy.log.close_of(kind="http"), status=200, error=None)
    has(proxy.log.close_of(kind="connect"), bytes_up=len(client_hello(API)))
