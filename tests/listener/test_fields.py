"""Which fields cross the proxy (RFC 9110, 7.6.1), and HTTP/1.0 peers."""

import pytest

from tests.support.messages import CHUNKED, LAST_CHUNK, Reply, chunk, head, request, response
from tests.support.origins import HELLO
from tests.support.policies import BLOCKED

HOP_BY_HOP = {
    "Connection": ["X-One ,keep-alive", "x-TWO"],
    "x-one": ["1", "again"],
    "X-Two": "2",
    "Keep-Alive": "timeout=5",
    "Proxy-Connection": "keep-alive",
    "Proxy-Authenticate": "Basic",
    "TE": "gzip",
    "Upgrade": "websocket",
}
END_TO_END = {"x-one-more": "3", "tea": "4", "x-note": "Connection: tea"}


def test_hop_by_hop_fields_do_not_reach_the_origin(proxy, origin):
    assert proxy.get(origin.url(), HOP_BY_HOP | END_TO_END).body == HELLO
    assert origin.requests[0].headers == {"host": origin.authority()} | END_TO_END


def test_hop_by_hop_fields_do_not_reach_the_client(proxy, origin):
    origin.app = lambda _: response(HELLO, HOP_BY_HOP | END_TO_END)
    reply = proxy.get(origin.url())
    assert (reply.headers, reply.body) == ({"content-length": str(len(HELLO))} | END_TO_END, HELLO)


@pytest.mark.parametrize("name", ["content-length", "transfer-encoding", "host"])
def test_connection_cannot_strip_a_requests_framing_or_host(proxy, origin, name):
    hidden = request("/hidden", {"Host": BLOCKED})
    framing, body = {}, hidden
    if name == "transfer-encoding":
        framing, body = CHUNKED, chunk(hidden) + LAST_CHUNK
    reply = proxy.ask(request(origin.url(), framing | {"Connection": name}, "POST", body))
    assert reply.body == HELLO
    assert [(x.headers["host"], x.body) for x in origin.requests] == [(origin.authority(), hidden)]


def test_connection_cannot_strip_a_replys_framing(proxy, origin):
    origin.app = lambda _: response(HELLO, {"Connection": "content-length"})
    reply = proxy.get(origin.url())
    assert (reply.headers["content-length"], reply.body) == (str(len(HELLO)), HELLO)


def test_request_trailers_are_passed_on_without_a_second_host(proxy, origin):
    body = chunk(b"data") + head("0", {"X-Sum": "abc", "Host": BLOCKED, "Proxy-Authorization": "x"})
    assert proxy.ask(request(origin.url(), CHUNKED, "POST", body)).body == HELLO
    assert (origin.requests[0].body, origin.requests[0].trailers) == (b"data", {"x-sum": "abc"})


def test_a_trailer_that_connection_names_is_dropped_both_ways(proxy, origin):
    fields, body = CHUNKED | {"Connection": "x-hop"}, head("0", {"X-Hop": "1", "X-Sum": "abc"})
    origin.app = lambda asked: asked.body + response(body, fields)
    reply = proxy.ask(request(origin.url(), fields, "POST", body))
    assert reply.body == b""
    assert [origin.requests[0].trailers, reply.trailers] == [{"x-sum": "abc"}] * 2


def test_nothing_is_served_after_connection_close(proxy, origin):
    reply = proxy.ask(request(origin.url(), {"Connection": "close"}) + request(origin.url()))
    assert (reply.headers["connection"], reply.stream.read_to_end()) == ("close", HELLO)
    assert len(origin.requests) == 1


def test_an_http10_request_goes_on_as_http11_and_is_the_last(proxy, origin):
    reply = proxy.ask(head(f"GET {origin.url()} HTTP/1.0", {"Connection": "keep-alive"}))
    assert (reply.headers["connection"], reply.stream.read_to_end()) == ("close", HELLO)
    (seen,) = origin.requests
    assert (seen.version, seen.headers) == ("HTTP/1.1", {"host": origin.authority()})


def test_an_http10_client_gets_no_interim_reply_chunks_or_trailers(proxy, origin):
    body = chunk(b"one, ") + chunk(b"two") + head("0", {"X-Sum": "abc"})
    origin.app = lambda _: head("HTTP/1.1 103 Early Hints", {}) + response(body, CHUNKED)
    reply = proxy.ask(head(f"GET {origin.url()} HTTP/1.0", {}))
    assert (reply.status, reply.headers) == (200, {"connection": "close"})
    assert reply.stream.read_to_end() == b"one, two"


def test_an_http10_request_cannot_be_chunked(proxy, origin):
    """RFC 9112, 6.1."""
    reply = proxy.ask(head(f"POST {origin.url()} HTTP/1.0", CHUNKED) + LAST_CHUNK)
    assert reply.refusal == (400, "invalid_request")
    assert proxy.kept_it_from(origin)


def test_an_http10_origin_is_not_reused_though_its_client_is(proxy, origin):
    origin.app = lambda _: head("HTTP/1.0 200 OK", {"Content-Length": len(HELLO)}) + HELLO
    client = proxy.dial()
    for _ in range(2):
        reply = Reply(client.send(request(origin.url())))
        assert (reply.start_line, reply.body) == ("HTTP/1.1 200 OK", HELLO)
    assert origin.dialled() == 2
