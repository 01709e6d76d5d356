"""Ordinary plain HTTP arrives as it was sent."""

import threading

import pytest

from tests.support import messages
from tests.support.marks import about_many_hosts, about_plain_http
from tests.support.messages import CHUNKED, LAST_CHUNK, Reply, chunk, response
from tests.support.origins import HELLO, HttpOrigin
from tests.support.policies import API, BLOCKED, OTHER
from tests.support.waiting import PATIENCE


@pytest.mark.parametrize(
    "path",
    ["/@scope%2fname", "/a/./b", "/a/../b", "//a//b", "/?", "/a?b=%2F&c=%7e+d&&", "/a;b?c", "/%zz"],
)
def test_path_and_query_go_out_byte_for_byte(proxy, origin, path):
    assert proxy.get(origin.url(path=path)).body == HELLO
    assert origin.requests[0].target == path


def test_headers_and_bodies_are_left_alone(proxy, origin):
    body = bytes(range(256))
    headers = {"Content-Encoding": "gzip", "Set-Cookie": ["a=1", "b=2"]}  # not gzip, and not ours
    origin.app = lambda request: response(request.body, headers, 201)
    reply = proxy.ask(messages.request(origin.url(), {"X-MiXed": "a,  b"}, "PUT", body))
    assert (reply.status, reply.body) == (201, body)
    assert b"\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\n" in reply.stream.received
    [request] = origin.requests
    assert (request.method, request.headers["host"]) == ("PUT", origin.authority())
    assert b"\r\nX-MiXed: a,  b\r\n" in request.stream.received


def test_an_https_url_without_connect_goes_over_verified_tls(proxy, tls_origin):
    assert proxy.get(tls_origin.url()).body == HELLO


@about_plain_http
def test_an_https_url_is_never_sent_in_clear(proxy, origin):
    origin.script = lambda stream: stream.read_some() and stream.send(response(HELLO))
    assert proxy.get(f"https://{origin.authority()}/private").status == 502
    received = origin.everything_received()
    assert received.startswith(b"\x16\x03")
    assert API.encode() in received  # the TLS name, not the address
    assert b"/private" not in received


def test_a_certificate_for_another_name_is_a_502(proxy, ca):
    with HttpOrigin(tls=ca.server_context(OTHER, "127.0.0.1")) as origin:
        assert proxy.get(origin.url(API)).status == 502
        assert origin.requests == []


def test_without_upstream_ca_a_private_authority_is_not_trusted(launch, tls_origin):
    assert launch().get(tls_origin.url()).status == 502
    assert tls_origin.requests == []


@about_many_hosts
def test_pipelined_requests_are_each_decided_and_answered_in_order(proxy, origin):
    origin.app = lambda request: response(request.headers["host"].encode())
    hosts = [API, OTHER, BLOCKED]
    client = proxy.dial().send(b"".join(messages.request(origin.url(host)) for host in hosts))
    for host, status in zip(hosts, [200, 200, 403], strict=True):
        reply = Reply(client)
        assert reply.status == status
        assert host in reply.text
    logged = [(record["host"], record["decision"]) for record in proxy.log.decisions()]
    assert logged == [(API, "allow"), (OTHER, "allow"), (BLOCKED, "deny")]


def test_a_kept_alive_client_reuses_its_connection_to_the_origin(proxy, origin):
    client = proxy.dial()
    for _ in range(12):
        assert Reply(client.send(messages.request(origin.url()))).body == HELLO
    assert origin.dialled() == 1
    assert len(proxy.log.decisions(decision="allow")) == 12


def test_the_next_request_succeeds_after_the_origin_closes_an_idle_connection(proxy, origin):
    client = proxy.dial()
    assert Reply(client.send(messages.request(origin.url()))).body == HELLO
    origin.connections[0].half_close()
    origin.everything_received()  # the proxy has closed its side too
    assert Reply(client.send(messages.request(origin.url()))).body == HELLO


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 304)])
def test_a_reply_without_a_body_does_not_swallow_the_next(proxy, origin, method, status):
    replies = iter([response(headers={"Content-Length": 99}, status=status), response(HELLO)])
    origin.app = lambda _: next(replies)
    first = proxy.ask(messages.request(origin.url(), method=method))
    assert first.status == status
    assert Reply(first.stream.send(messages.request(origin.url()))).body == HELLO


def test_a_chunked_upload_is_forwarded_as_it_comes(proxy, origin):
    first_arrived = threading.Event()

    def app(request):
        first = next(request.pieces)
        first_arrived.set()
        return response(first + request.body)

    origin.app = app
    client = proxy.dial().send(messages.request(origin.url(), CHUNKED, "POST", chunk(b"one ")))
    assert first_arrived.wait(PATIENCE)
    assert Reply(client.send(chunk(b"two") + LAST_CHUNK)).body == b"one two"


def test_an_upload_that_expects_100_continue_gets_it(proxy, origin):
    def app(request):
        if "expect" in request.headers:
            request.stream.send(b"HTTP/1.1 100 Continue\r\n\r\n")
        return response(request.body)

    origin.app = app
    headers = {"Expect": "100-continue", "Content-Length": 4}
    interim = proxy.ask(messages.request(origin.url(), headers, "POST"))
    assert interim.status == 100
    reply = Reply(interim.stream.send(b"data"))
    assert (reply.status, reply.body) == (200, b"data")


def test_a_body_that_ends_when_the_origin_closes_arrives_whole(proxy, origin):
    body = bytes(range(256)) * 4096

    def app(request):
        request.stream.send(response(body, {"Content-Length": None}))

    origin.app = app
    assert proxy.get(origin.url()).body == body


def test_a_body_that_the_origin_cuts_short_is_not_passed_off_as_whole(proxy, origin):
    def app(request):
        request.stream.send(response(chunk(b"half"), CHUNKED))

    origin.app = app
    received = proxy.dial().send(messages.request(origin.url())).read_until_cut()
    assert not received.endswith(LAST_CHUNK)
    assert proxy.log.close_of(kind="http")["error"]
