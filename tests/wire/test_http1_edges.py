"""The corners of HTTP/1 that mitmproxy's engine gets wrong, so that only `serve` promises them."""

import select
from contextlib import suppress

import pytest

from tests.support import messages
from tests.support.marks import about_relayed_tls, also_opened, serve_only
from tests.support.messages import CHUNKED, Reply, chunk, response
from tests.support.origins import HELLO
from tests.support.policies import API
from tests.support.resources import MIB, peak_rss
from tests.support.tls import client_hello

pytestmark = serve_only


def unfinished_head(origin):
    return messages.request(origin.url()).removesuffix(b"\r\n") + b"X-Padding: "


def test_early_hints_come_before_the_reply(proxy, origin):
    hints = messages.head("HTTP/1.1 103 Early Hints", {"Link": "</a.css>; rel=preload"})
    origin.app = lambda _: hints + response(HELLO)
    interim = proxy.get(origin.url())
    assert (interim.status, interim.headers["link"]) == (103, "</a.css>; rel=preload")
    assert Reply(interim.stream).body == HELLO


def test_reply_trailers_are_passed_on(proxy, origin):
    body = chunk(HELLO) + b"0\r\nX-Checksum: abc\r\n\r\n"
    origin.app = lambda _: response(body, CHUNKED | {"Trailer": "X-Checksum"})
    reply = proxy.get(origin.url(), {"TE": "trailers"})
    assert (reply.body, reply.trailers) == (HELLO, {"x-checksum": "abc"})


def test_a_client_that_shuts_its_write_side_still_gets_its_reply(proxy, origin):
    body = bytes(MIB)
    origin.app = lambda request: response(request.body)
    client = proxy.dial().send(messages.request(origin.url(), method="POST", body=body))
    client.half_close()
    assert Reply(client).body == body


@about_relayed_tls
def test_a_tunnel_passes_on_a_half_close(proxy, tcp_origin):
    tcp_origin.script = lambda stream: stream.send(stream.read_to_end())
    upload = client_hello(API) + bytes(100_000)
    tunnel = proxy.tunnel(tcp_origin.authority()).send(upload)
    tunnel.half_close()
    assert tunnel.read_to_end() == upload


@also_opened
def test_a_head_that_never_ends_is_a_431_with_memory_bounded(launch, origin):
    proxy = launch()
    before = peak_rss(proxy.pid)
    client = proxy.dial().send(unfinished_head(origin))
    with suppress(ConnectionError):
        for _ in range(16):
            client.send(b"a" * MIB)
    assert Reply(client).refusal == (431, "invalid_request")
    assert peak_rss(proxy.pid) - before < 8 * MIB
    assert proxy.kept_it_from(origin)


@pytest.mark.unopened("it takes 30 s, and the timer is the same")
def test_a_head_sent_at_one_byte_a_second_is_a_408(proxy, origin):
    client = proxy.dial().send(unfinished_head(origin))
    for _ in range(40):  # the limit is 30 s, however lively the client
        if select.select([client.sock], [], [], 1)[0]:
            break
        client.send(b"a")
    else:
        raise AssertionError("the proxy is still waiting for the head")
    assert Reply(client).refusal == (408, "invalid_request")
