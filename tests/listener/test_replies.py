"""Where a reply ends (RFC 9112, 6.3 and 8), and replies that come before the request has ended."""

import threading
from random import Random

import pytest

from tests.listener.tools import FLOOD
from tests.support.decision_log import has
from tests.support.marks import about_plain_http
from tests.support.messages import CHUNKED, LAST_CHUNK, Reply, chunk, head, request, response
from tests.support.origins import HELLO
from tests.support.resources import MIB
from tests.support.waiting import PATIENCE

UNTIL_CLOSE = {"Content-Length": None}


def first_then_hello(first):
    return lambda asked: first if asked.target == "/first" else response(HELLO)


@pytest.mark.parametrize("framing", [{"Content-Length": 5}, CHUNKED, UNTIL_CLOSE], ids=str)
@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 204), ("GET", 304)])
def test_a_reply_without_a_body_ends_at_its_head(proxy, origin, method, status, framing):
    origin.app = first_then_hello(response(b"", framing, status))
    reply = proxy.ask(request(origin.url(path="/first"), method=method) + request(origin.url()))
    announced = {name.lower(): str(value) for name, value in framing.items() if value}
    assert (reply.status, reply.headers) == (status, {} if status == 204 else announced)
    assert Reply(reply.stream).body == HELLO
    assert origin.dialled() == 1


def test_interim_replies_have_no_body_whatever_they_announce(proxy, origin):
    interim = response(b"", {"Content-Length": 5}, 102) + response(b"", CHUNKED, 103)
    origin.app = lambda _: interim + response(HELLO)
    client = proxy.dial().send(request(origin.url()))
    assert [(x.status, x.headers) for x in (Reply(client), Reply(client))] == [(102, {}), (103, {})]
    assert Reply(client).body == HELLO


@pytest.mark.parametrize(
    "bad",
    [
        pytest.param(response(b"", CHUNKED | {"Content-Length": 5}), id="two framings"),
        pytest.param(response(b"", {"Content-Length": [1, 2]}), id="two lengths"),
        pytest.param(response(b"", {"X-Folded": "a\r\n b"}), id="folded"),
        pytest.param(head("HTTP/1.0 200 OK", CHUNKED), id="chunked HTTP/1.0"),
        pytest.param(response(b"", {"X-Padding": "a" * 65536}), id="huge head"),
        pytest.param(b"SSH-2.0-server\r\n", id="not HTTP"),
    ],
)
def test_an_ambiguous_reply_is_a_502(proxy, origin, bad):
    origin.app = lambda _: bad
    assert proxy.get(origin.url()).status == 502
    has(proxy.log.wait_for("close"), status=502, error="http_protocol_error")


@pytest.mark.parametrize(
    "cut",
    [
        pytest.param(response(HELLO)[:-1], id="sized"),
        pytest.param(response(bytes(MIB))[:-1], id="sized and large"),
        pytest.param(response(chunk(HELLO), CHUNKED), id="between chunks"),
        pytest.param(response(chunk(HELLO) + b"0\r\nX-Sum: a\r\n", CHUNKED), id="in the trailers"),
        pytest.param(response(chunk(HELLO) + b"oops\r\n" + LAST_CHUNK, CHUNKED), id="bad chunk"),
    ],
)
def test_a_cut_reply_stays_cut_and_is_the_last(proxy, origin, cut):
    origin.app = lambda asked: asked.stream.send(cut).close()
    reply = proxy.ask(request(origin.url()) * 2)
    with pytest.raises(EOFError):
        assert reply.body
    assert reply.stream.received.count(b"HTTP/1.1") == 1
    has(proxy.log.wait_for("close"), status=200, error="http_response_incomplete")


@pytest.mark.parametrize(
    ("version", "start", "ending"),
    [
        pytest.param("1.1", response(HELLO, UNTIL_CLOSE), "abort", id="until close"),
        pytest.param("1.1", response(bytes(MIB) + HELLO, UNTIL_CLOSE), "abort", id="and large"),
        pytest.param("1.0", response(chunk(HELLO), CHUNKED), "close", id="chunked, to HTTP/1.0"),
    ],
)
def test_a_cut_that_a_close_would_hide_is_a_reset(proxy, origin, version, start, ending):
    arrived = threading.Event()

    def app(asked):
        asked.stream.send(start)
        arrived.wait(PATIENCE)
        getattr(asked.stream, ending)()

    origin.app = app
    client = proxy.ask(head(f"GET {origin.url()} HTTP/{version}", {"Host": origin.authority()}))
    client.stream.read_until(HELLO)
    arrived.set()
    with pytest.raises(ConnectionResetError):
        client.stream.read_to_end()
    has(proxy.log.wait_for("close"), error="http_response_incomplete")


def test_an_https_body_that_ends_with_a_closure_alert_is_whole(proxy, tls_origin):
    def app(asked):
        asked.stream.send(response(HELLO, UNTIL_CLOSE)).sock.unwrap()

    tls_origin.app = app
    assert proxy.get(tls_origin.url()).body == HELLO
    has(proxy.log.wait_for("close"), status=200, error=None)


@about_plain_http
def test_an_https_body_that_ends_without_a_closure_alert_is_cut(proxy, tls_origin):
    """RFC 9112, 9.8: anyone on the path can end the TCP connection."""
    tls_origin.app = lambda asked: asked.stream.send(response(HELLO, UNTIL_CLOSE)).close()
    with pytest.raises(ConnectionResetError):
        proxy.dial().send(request(tls_origin.url())).read_to_end()
    has(proxy.log.wait_for("close"), error="http_response_incomplete")


@pytest.mark.parametrize(
    ("method", "first"),
    [
        pytest.param("GET", response(b"first"), id="sized"),
        pytest.param("GET", response(bytes(200_000)), id="sized and large"),
        pytest.param("GET", response(chunk(b"first") + LAST_CHUNK, CHUNKED), id="chunked"),
        pytest.param("HEAD", response(b"", {"Content-Length": 43}), id="HEAD"),
    ],
)
def test_bytes_after_a_reply_do_not_answer_the_next_request(proxy, origin, method, first):
    origin.app = first_then_hello(first + response(b"extra"))
    reply = proxy.ask(request(origin.url(path="/first"), method=method) + request(origin.url()))
    assert method == "HEAD" or b"extra" not in reply.body
    assert Reply(reply.stream).body == HELLO


@pytest.mark.parametrize("is_chunked", [False, True], ids=["sized", "chunked"])
def test_a_large_https_body_goes_each_way_intact(proxy, tls_origin, is_chunked):
    content = Random(1).randbytes(12 * MIB)
    framing, body = (CHUNKED, chunk(content) + LAST_CHUNK) if is_chunked else ({}, content)
    tls_origin.app = lambda asked: response(body, framing) if asked.body == content else None
    reply = proxy.ask(request(tls_origin.url(), framing, "PUT", body))
    is_intact = reply.body == content  # pytest would take minutes to explain a difference
    assert (reply.status, is_intact) == (200, True)


def test_the_rest_of_an_upload_that_was_answered_early_is_not_a_request(proxy, origin):
    rest = request(origin.url(path="/hidden"))
    origin.app = lambda _: response(b"no", status=413)
    reply = proxy.ask(request(origin.url(), {"Content-Length": len(rest)}, "POST"))
    assert (reply.status, reply.headers["connection"], reply.body) == (413, "close", b"no")
    assert reply.stream.send(rest).read_to_end() == b""
    assert origin.everything_received().endswith(rest)
    assert len(origin.requests) == len(proxy.log.decisions()) == 1


def test_a_client_that_sends_all_before_reading_gets_an_early_reply(proxy, origin):
    origin.app = lambda asked: asked.stream.send(response(b"no", status=413)).close()
    reply = proxy.ask(request(origin.url(), method="POST", body=bytes(FLOOD // 2)))
    assert (reply.status, reply.body) == (413, b"no")


def test_an_upload_and_its_reply_flow_at_once(proxy, origin):
    def app(asked):
        asked.stream.send(response(b"", CHUNKED))
        for piece in asked.pieces:
            asked.stream.send(chunk(piece.upper()))
        return LAST_CHUNK

    origin.app = app
    reply = proxy.ask(request(origin.url(), CHUNKED, "POST"))
    for word in (b"a", b"b"):
        reply.stream.send(chunk(word))
        assert next(reply.pieces) == word.upper()
    reply.stream.send(LAST_CHUNK)
    assert list(reply.pieces) == []


def test_a_client_that_gives_up_its_upload_still_gets_all_of_an_early_reply(proxy, origin):
    """RFC 9112, 9.5 tells it to stop sending and to close its side."""

    def app(asked):
        whole = response(b"too large", {"Connection": "close"}, 413)
        asked.stream.send(whole[:-5]).read_to_end()
        asked.stream.send(whole[-5:])

    origin.app = app
    reply = proxy.ask(request(origin.url(), {"Content-Length": MIB}, "POST"))
    reply.stream.half_close()
    assert (reply.status, reply.body) == (413, b"too large")


@pytest.mark.parametrize("framing", [{"Content-Length": 100}, CHUNKED], ids=["sized", "chunked"])
def test_a_cut_upload_stays_cut(proxy, origin, framing):
    client = proxy.dial().send(request(origin.url(), framing, "POST") + chunk(b"data"))
    client.half_close()
    assert client.read_until_cut() == b""
    assert origin.everything_received().endswith(chunk(b"data"))
    has(proxy.log.wait_for("close"), error="client_gone")


def test_a_malformed_chunk_is_a_400_and_never_reaches_the_origin(proxy, origin):
    body = b"4\ndata\r\n" + LAST_CHUNK + request(origin.url(path="/hidden"))
    reply = proxy.ask(request(origin.url(), CHUNKED, "POST", body))
    assert reply.refusal == (400, "invalid_request")
    assert origin.everything_received().partition(b"\r\n\r\n")[2] == b""
