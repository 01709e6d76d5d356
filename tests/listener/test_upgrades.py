"""Only an upgrade that was offered, passed on and accepted turns into a relay (RFC 9110, 7.8)."""

import pytest

from tests.support.messages import CHUNKED, LAST_CHUNK, Reply, chunk, head, request
from tests.support.origins import HELLO, echo
from tests.support.policies import API, BLOCKED
from tests.support.proxy import echoes

BODIES = pytest.mark.parametrize(
    ("framing", "frame"),
    [({}, bytes), (CHUNKED, lambda data: chunk(data) + LAST_CHUNK)],
    ids=["sized", "chunked"],
)


def upgrade(protocol="websocket"):
    return {"Connection": "Upgrade", "Upgrade": protocol}


def switch_to(protocol):
    def app(asked):
        assert asked.body is not None
        echo(asked.stream.send(head("HTTP/1.1 101 Switching Protocols", upgrade(protocol))))

    return app


@BODIES
def test_an_accepted_upgrade_relays_what_follows_its_body(proxy, origin, framing, frame):
    origin.app = switch_to("WebSocket")
    reply = proxy.ask(request(origin.url(), upgrade() | framing, "POST", frame(b"body")) + b"early")
    assert (reply.status, reply.headers["upgrade"]) == (101, "WebSocket")
    assert (origin.requests[0].body, reply.stream.read(5)) == (b"body", b"early")
    assert echoes(reply.stream)


@BODIES
def test_a_declined_upgrades_body_is_a_body_and_what_follows_is_checked(
    proxy, origin, framing, frame, opened
):
    blocked = request(origin.url(BLOCKED))
    reply = proxy.ask(request(origin.url(), upgrade() | framing, "POST", frame(blocked)) + blocked)
    assert reply.body == HELLO
    assert Reply(reply.stream).refusal == (403, "host_mismatch" if opened else "host_not_allowed")
    assert [asked.body for asked in origin.requests] == [blocked]
    assert [record["host"] for record in proxy.log.decisions()] == [API, BLOCKED]


@pytest.mark.parametrize(
    ("version", "offer", "protocol"),
    [
        pytest.param("1.1", {}, "websocket", id="no offer"),
        pytest.param("1.1", {"Upgrade": "websocket"}, "websocket", id="not in Connection"),
        pytest.param("1.0", upgrade(), "websocket", id="HTTP/1.0"),
        pytest.param("1.1", upgrade(), "h2c", id="another protocol"),
        pytest.param("1.1", upgrade("h2c"), "h2c", id="an offer that was dropped"),
        pytest.param("1.1", upgrade("websocket, h2c"), "h2c", id="a mixed offer"),
    ],
)
def test_an_unasked_switch_is_a_502(proxy, origin, version, offer, protocol):
    origin.app = switch_to(protocol)
    asked = head(f"GET {origin.url()} HTTP/{version}", {"Host": origin.authority()} | offer)
    assert proxy.ask(asked + b"unchecked").status == 502
    assert b"unchecked" not in origin.everything_received()


def test_a_switch_before_the_end_of_the_body_is_a_502(proxy, origin):
    origin.app = lambda _: head("HTTP/1.1 101 Switching Protocols", upgrade())
    assert proxy.ask(request(origin.url(), upgrade() | {"Content-Length": 9}, "POST")).status == 502


def test_allow_tcp_lets_any_upgrade_through(launch, origin):
    origin.app = switch_to("h2c")
    reply = launch(allow_tcp=origin.authority()).get(origin.url(), upgrade("h2c"))
    assert reply.status == 101
    assert echoes(reply.stream)
