"""Resets and GOAWAY. mitmproxy's engine, unpatched, gets each of these wrong."""

import pytest
from hyperframe.frame import GoAwayFrame, HeadersFrame, PingFrame, RstStreamFrame

from tests.listener.tools import frozen
from tests.support.decision_log import has
from tests.support.http2_peers import (
    CANCEL,
    ENHANCE_YOUR_CALM,
    FIRST_WINDOW,
    MAX_STREAMS,
    REFUSED_STREAM,
    Client,
)
from tests.support.waiting import wait_until


def with_one_waiting(proxy, h2_origin):
    """The origin takes one stream at a time, so stream 3 waits in the proxy."""
    client, server = h2_origin.pair(proxy, settings={MAX_STREAMS: 1})
    client.ask(3, {"x-which": "waiting"}, end=False)
    wait_until(lambda: len(proxy.log.decisions(kind="http")) == 2, "the second decision")
    client.catch_up()
    return client, server


@pytest.mark.parametrize("code", [CANCEL, REFUSED_STREAM, ENHANCE_YOUR_CALM])
def test_a_reset_keeps_its_code(proxy, h2_origin, code):
    client, server = h2_origin.pair(proxy)
    server.send(server.reset(1, code))
    assert client.reset_code(1) == code
    has(proxy.log.close_of(kind="http"), status=None, error="connection_terminated")


def test_a_reply_that_is_cut_is_reset(proxy, h2_origin):
    client, server = h2_origin.pair(proxy)
    server.send(server.head(1, {":status": "200"}), server.data(1, b"half"))
    client.fields(1)
    server.stream.close()
    assert client.reset_code(1)
    has(proxy.log.close_of(kind="http"), status=200, error="http_response_incomplete")


def test_a_whole_reply_survives_the_reset_that_follows_it(proxy, h2_origin):
    client, server = h2_origin.pair(proxy)
    with frozen(proxy):  # it has the ping to answer while the reply's end is still unread
        server.send(PingFrame(), server.head(1, {":status": "200"}))
        server.send(*(server.data(1, bytes(FIRST_WINDOW // 5)) for _ in range(5)))
        server.send(server.head(1, {"x-end": "yes"}, end=True))
        server.stream.abort()
    client.fields(1)
    assert (len(client.body(1)), client.fields(1)) == (FIRST_WINDOW, {"x-end": "yes"})


def test_a_cancel_that_comes_with_the_request_s_end_reaches_the_origin(proxy, h2_origin):
    client, server = h2_origin.pair(proxy, end=False)
    client.send(client.data(1, b"all", end=True), client.reset(1))
    assert server.reset_code(1) == CANCEL
    has(proxy.log.close_of(kind="http"), error="client_gone")


def answered_early(proxy, h2_origin, body=b"accepted"):
    client, server = h2_origin.pair(proxy, end=False)
    server.reply(1, body)
    client.fields(1)
    assert client.body(1) == body
    return client, server


def test_an_upload_goes_on_after_a_whole_reply_and_is_counted(proxy, h2_origin):
    client, server = answered_early(proxy, h2_origin)
    client.send(client.data(1, bytes(9000), end=True))
    assert server.body(1) == bytes(9000)
    has(closed := proxy.log.close_of(kind="http"), status=200, error=None)
    assert closed["bytes_up"] > 9000


def test_a_client_may_cancel_its_upload_after_a_whole_reply(proxy, h2_origin):
    client, server = answered_early(proxy, h2_origin)
    client.send(client.reset(1))
    assert server.reset_code(1) == CANCEL
    has(proxy.log.close_of(kind="http"), status=200, error=None)


def test_an_upload_that_the_origin_stops_is_stopped_after_the_whole_reply(proxy, h2_origin):
    client, server = h2_origin.pair(proxy, end=False)
    server.send(server.head(1, {":status": "413"}))
    size = server.fill(1, FIRST_WINDOW + 100)  # the client has no room for the end
    server.send(server.data(1, b"", end=True), server.reset(1, 0))
    has(proxy.log.close_of(kind="http"), status=413, error=None)
    client.fields(1)
    client.open_window(1, 100)
    assert (len(client.body(1)), client.reset_code(1)) == (size, 0)
    assert size > FIRST_WINDOW


def test_the_origins_goaway_lets_what_it_accepted_finish(proxy, h2_origin):
    client, server = h2_origin.pair(proxy)
    client.ask(3)
    server.fields(3)
    server.send(GoAwayFrame(last_stream_id=1))
    told = client.take(GoAwayFrame | RstStreamFrame)  # gRPC retries only if the GOAWAY is first
    assert (told.error_code, told.last_stream_id) == (0, 1)
    assert client.reset_code(3) == REFUSED_STREAM
    assert client.ask(5).reset_code(5) == REFUSED_STREAM
    server.reply(1, b"finished")
    assert (client.fields(1)[":status"], client.body(1)) == ("200", b"finished")
    assert h2_origin.dialled() == 1


def test_the_clients_goaway_lets_its_requests_finish(proxy, h2_origin):
    client, server = h2_origin.pair(proxy)
    client.send(GoAwayFrame())
    client.catch_up()
    server.reply(1, b"finished")
    assert (client.fields(1)[":status"], client.body(1)) == ("200", b"finished")


def test_a_request_that_is_cancelled_while_it_waits_is_never_sent(proxy, h2_origin):
    client, server = with_one_waiting(proxy, h2_origin)
    client.send(client.reset(3), client.request(5, {"x-which": "last"}))
    client.catch_up()
    server.reply(1)
    assert server.take(HeadersFrame).fields["x-which"] == "last"


def test_requests_wait_for_the_origins_limit_to_be_known(proxy, h2_origin):
    client = Client(proxy, h2_origin.authority())
    client.send(client.request(1), client.request(3))
    server = h2_origin.accept({MAX_STREAMS: 1})
    server.fields(1)
    server.catch_up()
    assert not [x for x in server.unread if isinstance(x, HeadersFrame)]
    server.reply(1)
    assert server.fields(3)


def test_a_waiting_request_is_told_when_the_origin_hangs_up(proxy, h2_origin):
    client, server = with_one_waiting(proxy, h2_origin)
    server.stream.close()
    assert client.fields(1)[":status"] == "502"
    assert client.reset_code(3) == REFUSED_STREAM
    assert client.take(GoAwayFrame).error_code == 0
