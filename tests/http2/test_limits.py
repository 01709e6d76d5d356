"""Windows and limits. Memory is bounded by what the proxy lets a peer send."""

from hyperframe.frame import GoAwayFrame, SettingsFrame

from egressgate.addon.compat.paced import MAX_STREAMS, MAX_WIDE_STREAMS, NARROW_WINDOW, WIDE_WINDOW
from egressgate.addon.handover import MAX_UNCOLLECTED
from egressgate.addon.http2_layer import MAX_FLOWS, MAX_WAITING_FRAMES
from tests.listener.tools import planted
from tests.support import http2_peers
from tests.support.decision_log import has
from tests.support.http2_peers import ENHANCE_YOUR_CALM, FIRST_WINDOW, WINDOW, Client
from tests.support.marks import serve_only
from tests.support.origins import TcpOrigin
from tests.support.resources import MIB, peak_rss


def assert_paced(sender, reader):
    sent = sender.fill(1, NARROW_WINDOW // 4)
    sender.catch_up()  # a window widens only once some of the stream has passed
    sent += sender.fill(1, 4 * MIB)
    assert NARROW_WINDOW < sent <= FIRST_WINDOW + WIDE_WINDOW
    reader.open_window(1, 2 * MIB)
    sender.send(sender.data(1, b"", end=True))
    assert reader.body(1) == bytes(sent)


def test_an_origin_that_does_not_read_holds_the_client_back(proxy, h2_origin):
    assert_paced(*h2_origin.pair(proxy, end=False))


def test_a_client_that_does_not_read_holds_the_origin_back(proxy, h2_origin):
    client, server = h2_origin.pair(proxy)
    server.send(server.head(1, {":status": "200"}))
    client.fields(1)
    assert_paced(server, client)


@serve_only
def test_stalled_streams_are_bounded_together_and_starve_no_other(proxy, h2_origin):
    client, server = h2_origin.pair(proxy, end=False)
    stalled, sent = range(3, 2 * MAX_STREAMS, 2), 0
    server.open_window(1, 64 * MIB)
    for number in stalled:
        client.ask(number, end=False)
        server.fields(number)
        server.open_window(number, FIRST_WINDOW)  # enough to earn a wide window
        server.catch_up()
        sent += client.fill(number, 4 * MIB) - 2 * FIRST_WINDOW
    assert sent <= MAX_WIDE_STREAMS * WIDE_WINDOW + MAX_STREAMS * NARROW_WINDOW
    for _ in range(8):
        server.catch_up()
        assert client.fill(1, MIB // 4) == MIB // 4


@serve_only
def test_ended_connections_give_their_memory_back(launch, h2_origin, tmp_path):
    """Without Python's own collections, which come minutes late for those that lived long."""
    proxy = launch(env=planted(tmp_path, "import gc; gc.disable()"))

    def peak_after(connections):
        for _ in range(connections):
            client, server = h2_origin.pair(proxy, end=False)
            client.stream.sock.close()
            server.stream.sock.close()
        return peak_rss(proxy.pid)

    warm = peak_after(MAX_UNCOLLECTED + 4)
    assert peak_after(3 * MAX_UNCOLLECTED) - warm < 8 * MIB


def test_a_window_may_shrink_below_zero(proxy, h2_origin):
    client, server = h2_origin.pair(proxy, end=False)
    client.send(client.data(1, b"a" * 100))
    client.catch_up()
    server.send(SettingsFrame(settings={WINDOW: 90}))
    server.catch_up()
    client.send(client.data(1, b"b" * 100, end=True))
    client.catch_up()
    server.open_window(1, 1000)
    assert server.body(1) == b"a" * 100 + b"b" * 100


def test_a_stream_too_many_ends_the_connection(proxy, h2_origin):
    client = Client(proxy, h2_origin.authority())
    assert client.take(SettingsFrame).settings[http2_peers.MAX_STREAMS] == 100
    client.send(*(client.request(2 * x + 1) for x in range(101)))
    assert client.take(GoAwayFrame).error_code


@serve_only
def test_a_head_over_64_kib_ends_the_connection(proxy, h2_origin):
    client = Client(proxy, h2_origin.authority()).ask(1, {"x-large": "a" * 65536})
    assert client.take(GoAwayFrame).error_code
    has(proxy.log.wait_for("decision", kind="http"), reason="invalid_request")


@serve_only
def test_an_idle_connection_is_closed(launch, h2_origin):
    proxy = launch(idle_timeout=3)
    Client(proxy, h2_origin.authority()).stream.read_until_cut()
    proxy.log.close_of(kind="connect")


def assert_told_to_calm_down(proxy, client):
    assert client.take(GoAwayFrame).error_code == ENHANCE_YOUR_CALM
    proxy.log.wait_for("decision", detail="too many streams or frames are waiting")


@serve_only
def test_streams_that_are_reset_at_once_cannot_pile_up(proxy, h2_origin):
    client = Client(proxy, h2_origin.authority())
    numbers = range(1, 2 * MAX_FLOWS + 20, 2)  # they fit one TLS record, so they arrive together
    client.send(*(x for n in numbers for x in (client.request(n), client.reset(n))))
    assert_told_to_calm_down(proxy, client)


@serve_only
def test_frames_cannot_pile_up_while_the_origin_is_silent(proxy):
    with TcpOrigin(lambda stream: stream.read_until_cut()) as silent:
        client = Client(proxy, silent.authority()).ask(1, end=False)
        client.stream.send(client.data(1, b"").serialize() * (MAX_WAITING_FRAMES + 1))
        assert_told_to_calm_down(proxy, client)
