"""WebSockets pass. No other upgrade does, since it would carry requests that nobody checks."""

import base64
import hashlib

import pytest

from tests.support import messages
from tests.support.marks import also_opened
from tests.support.messages import Reply
from tests.support.origins import HELLO
from tests.support.policies import BLOCKED
from tests.support.resources import MIB, peak_rss

OFFER = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Key": base64.b64encode(bytes(16)).decode(),
    "Sec-WebSocket-Version": 13,
}
ACCEPT_SUFFIX = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455, section 1.3


def frame(payload, *, masked):
    """One binary frame of under 64 KiB. A mask of zeros leaves the payload as it is."""
    size = len(payload)
    short, extended = (size, b"") if size < 126 else (126, size.to_bytes(2))
    return bytes([0x82, short | masked << 7]) + extended + bytes(4 * masked) + payload


def read_message(stream):
    """The payload of the next message, however it was split into frames and masked."""
    payload, final = b"", False
    while not final:
        first, second = stream.read(2)
        final, size = first & 0x80, second & 0x7F
        if size >= 126:
            size = int.from_bytes(stream.read(2 if size == 126 else 8))
        mask = stream.read(4) if second & 0x80 else bytes(4)
        pad = (mask * (size // 4 + 1))[:size]
        payload += (int.from_bytes(stream.read(size)) ^ int.from_bytes(pad)).to_bytes(size)
    return payload


def greet_then_echo(request):
    digest = hashlib.sha1(request.headers["sec-websocket-key"].encode() + ACCEPT_SUFFIX).digest()
    headers = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Accept": base64.b64encode(digest).decode(),
    }
    accept = messages.head("HTTP/1.1 101 Switching Protocols", headers)
    request.stream.send(accept + frame(b"welcome", masked=False))
    while True:
        request.stream.send(frame(read_message(request.stream), masked=False))


def open_websocket(proxy, origin, tunnelled=False):
    origin.app = greet_then_echo
    stream = proxy.tunnel(origin.authority()) if tunnelled else proxy.dial()
    target = "/" if tunnelled else origin.url()
    reply = Reply(stream.send(messages.request(target, OFFER | {"Host": origin.authority()})))
    assert reply.status == 101
    assert read_message(stream) == b"welcome"
    return stream


@pytest.mark.parametrize("tunnelled", [False, True], ids=["plain", "tunnelled"])
def test_a_websocket_is_relayed_both_ways(proxy, origin, tunnelled):
    stream = open_websocket(proxy, origin, tunnelled)
    assert read_message(stream.send(frame(b"ping", masked=True))) == b"ping"


@also_opened
def test_a_websocket_keeps_no_history(launch, origin):
    proxy = launch()
    stream = open_websocket(proxy, origin)
    before, payload = peak_rss(proxy.pid), bytes(60_000)
    for _ in range(700):  # 80 MiB, counting both ways
        assert read_message(stream.send(frame(payload, masked=True))) == payload
    assert peak_rss(proxy.pid) - before < 30 * MIB


def test_an_h2c_offer_is_dropped(proxy, origin):
    offer = {
        "Connection": "Upgrade, HTTP2-Settings",
        "Upgrade": "h2c",
        "HTTP2-Settings": "AAMAAABk",
    }
    assert proxy.get(origin.url(), offer).body == HELLO
    assert "upgrade" not in origin.requests[0].headers


def test_requests_are_still_checked_after_an_upgrade_is_declined(proxy, origin, opened):
    first = proxy.get(origin.url(), OFFER)
    assert first.body == HELLO
    second = Reply(first.stream.send(messages.request(origin.url(BLOCKED))))
    assert second.refusal == (403, "host_mismatch" if opened else "host_not_allowed")
    assert len(origin.requests) == 1
