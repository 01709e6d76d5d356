"""Nothing holds a whole body, and nothing is left behind by a connection."""

import resource
import threading

import pytest

from tests.support import messages
from tests.support.messages import CHUNKED, LAST_CHUNK, Reply, chunk, response
from tests.support.policies import API
from tests.support.proxy import echoes
from tests.support.resources import MIB, descriptors, peak_rss
from tests.support.tls import client_hello
from tests.support.waiting import PATIENCE, wait_until

GIB = 1024 * MIB
SIZED = {"Content-Length": GIB}
IN_TLS = 96 * MIB  # scaled down, since three parties encrypt it


class SlowTransfer:
    """A body whose reader does not start until the writer is blocked, or has sent it all."""

    def __init__(self, size):
        self.size = size
        self.headers = {"Content-Length": size}
        self._writer_stopped = threading.Event()
        self.bytes_read = 0

    def write(self, stream):
        block, left = memoryview(bytes(MIB)), self.size
        while left:
            stream.sock.settimeout(PATIENCE if self._writer_stopped.is_set() else 0.5)
            try:
                left -= stream.sock.send(block[:left])
            except TimeoutError:
                if self._writer_stopped.is_set():
                    raise
                self._writer_stopped.set()
        stream.sock.settimeout(PATIENCE)
        self._writer_stopped.set()

    def read(self, pieces):
        assert self._writer_stopped.wait(3 * PATIENCE)
        self.bytes_read = sum(map(len, pieces))


def by_request(proxy, origin, up, down):
    def app(request):
        up.read(request.pieces)
        down.write(request.stream.send(response(headers=down.headers)))

    origin.app = app
    client = proxy.dial().send(messages.request(origin.url(), up.headers, "PUT"))
    up.write(client)
    down.read(Reply(client).pieces)


def by_tunnel(proxy, origin, up, down):
    hello = client_hello(API)

    def script(stream):
        stream.read(len(hello))
        up.read(stream.pieces(up.size))
        down.write(stream)

    origin.script = script
    tunnel = proxy.tunnel(origin.authority()).send(hello)
    up.write(tunnel)
    down.read(tunnel.pieces(down.size))


@pytest.mark.parametrize(
    ("transfer", "opened", "size", "growth"),
    [
        pytest.param(by_request, False, GIB, 64 * MIB, id="request"),
        pytest.param(by_tunnel, False, GIB, 64 * MIB, id="tunnel"),
        pytest.param(by_request, True, IN_TLS, 20 * MIB, id="opened"),
    ],
)
def test_a_gibibyte_each_way_with_a_slow_reader_leaves_memory_flat(
    launch, origin, transfer, size, growth
):
    proxy = launch()
    before = peak_rss(proxy.pid)
    up, down = SlowTransfer(size), SlowTransfer(size)
    transfer(proxy, origin, up, down)
    assert (up.bytes_read, down.bytes_read) == (size, size)
    assert peak_rss(proxy.pid) - before < growth


def test_server_sent_events_arrive_one_by_one(proxy, origin):
    def app(request):
        request.stream.send(response(headers=CHUNKED | {"Content-Type": "text/event-stream"}))
        return b""  # the test writes the body

    origin.app = app
    reply = proxy.get(origin.url())
    for event in (b"data: one\n\n", b"data: two\n\n"):
        origin.connections[0].send(chunk(event))
        assert next(reply.pieces) == event
    origin.connections[0].send(LAST_CHUNK)
    assert reply.body == b""


def test_a_download_that_the_client_abandons_is_ended_at_the_origin(proxy, origin):
    origin.app = lambda _: response(b"the start", SIZED)
    reply = proxy.get(origin.url())
    assert next(reply.pieces)
    reply.stream.abort()
    origin.everything_received()
    proxy.log.close_of(kind="http")


@pytest.fixture
def many_descriptors():
    """Room for both ends of every tunnel in this process, and for the proxy, which inherits it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 8192), hard))
    except ValueError:
        pytest.skip("this system allows too few open files")
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.timeout(300)  # mitmdump takes a minute on a busy machine
@pytest.mark.usefixtures("many_descriptors")
def test_2000_tunnels_are_served_and_leave_no_descriptor_behind(launch, tcp_origin):
    proxy = launch()
    proxy.echo_tunnel(tcp_origin)  # stays open; whatever opens on first use has now opened
    before = descriptors(proxy.pid)

    hello, tunnels = client_hello(API), []
    for _ in range(25):  # in waves that fit a listen backlog, and all open at once in the end
        wave = [proxy.dial().send(messages.connect(tcp_origin.authority())) for _ in range(80)]
        assert {Reply(tunnel).status for tunnel in wave} == {200}
        for tunnel in wave[: max(0, 1500 - len(tunnels))]:
            tunnel.send(hello)  # now, since the proxy waits only 30 s for it
        tunnels += wave
    for tunnel in tunnels[1000:]:  # half of these after their hello, half before
        tunnel.abort()
    for tunnel in tunnels[:1000]:
        assert tunnel.read(len(hello)) == hello
        assert echoes(tunnel)
    for tunnel in tunnels[:1000]:
        tunnel.close()

    wait_until(lambda: descriptors(proxy.pid) <= before, "descriptors to return to their start")
    assert len(proxy.log.decisions(kind="connect", decision="allow")) == 2001
