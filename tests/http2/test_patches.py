"""The patches whose effects would take minutes to see on a socket."""

import h2.config
import h2.connection
import pytest
from mitmproxy import connection, options
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http._events import ErrorCode, RequestHeaders, RequestProtocolError
from mitmproxy.test.tutils import treq

from egressgate.addon.compat import http2
from egressgate.addon.compat.paced import PacedConnection
from egressgate.settings import CannotRun

HEAD = [(":method", "POST"), (":scheme", "https"), (":authority", "example.com"), (":path", "/")]


@pytest.fixture
def origin_side():
    settings = options.Options()
    Proxyserver().load(settings)
    client = connection.Client(peername=("127.0.0.1", 1), sockname=("127.0.0.1", 2))
    return http2.PacedClient(Context(client, settings))


@pytest.fixture
def paced():
    paced = PacedConnection(h2.config.H2Configuration())
    paced.initiate_connection()
    return paced


def test_a_quiet_origin_is_not_pinged(origin_side):
    assert origin_side.context.options.http2_ping_keepalive
    assert [type(x) for x in origin_side.handle_event(events.Start())] == [commands.SendData]


def test_the_ids_of_ended_streams_are_forgotten(origin_side):
    list(origin_side.handle_event(events.Start()))
    for flow in range(1, 4 * http2.MAX_REMEMBERED_IDS, 2):
        list(origin_side.handle_event(RequestHeaders(flow, treq(), end_stream=False)))
        if flow > 1:
            list(origin_side.handle_event(RequestProtocolError(flow, "", ErrorCode.CANCEL)))
        origin_side.forget_ended(lambda _: False)
    assert 1 in origin_side.our_stream_id
    for table in (origin_side.our_stream_id, origin_side.their_stream_id, origin_side.streams):
        assert len(table) <= http2.MAX_REMEMBERED_IDS


def test_tiny_frames_wait_as_a_few_large_ones(paced):
    paced.send_headers(1, HEAD)
    paced.send_data(1, bytes(65535))
    for _ in range(10_000):
        paced.send_data(1, b"x")
    paced.end_stream(1)
    waiting = paced.stream_buffers[1]
    assert b"".join(x.data for x in waiting) == b"x" * 10_000
    assert [x.end_stream for x in waiting] == [False, False, True]


def test_the_trailers_of_reset_streams_are_forgotten(paced):
    for number in (1, 3, 5):
        paced.send_headers(number, HEAD)
        paced.send_data(number, bytes(70_000))
        paced.send_trailers(number, [(b"x-sum", b"1")])
        paced.reset_stream(number)
    assert len(paced.stream_trailers) <= 1


def test_an_engine_that_cannot_be_patched_stops_start_up(monkeypatch):
    monkeypatch.setattr(http.HttpClient, "_handle_event", lambda self, event: None)
    with pytest.raises(CannotRun, match="cannot bound"):
        http2.apply()


def test_an_h2_that_cannot_be_patched_stops_start_up(monkeypatch):
    monkeypatch.delattr(h2.connection.H2Connection, "_receive_goaway_frame")
    with pytest.raises(CannotRun, match="cannot bound"):
        http2.apply()
