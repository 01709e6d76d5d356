"""What the gate makes of HTTP/2 requests, and how their failures are told."""

import pytest
from hyperframe.frame import DataFrame, Frame, GoAwayFrame, SettingsFrame

from egressgate.net.tls_session import TlsSession
from tests.support.decision_log import has
from tests.support.http2_peers import PREFACE, Client
from tests.support.policies import API, BLOCKED, OTHER


def test_fields_bodies_and_trailers_pass_but_the_proxys_login_does_not(proxy, h2_origin):
    fields = {":path": "/a/./b?c=%2f", "x-one": "1", "proxy-authorization": "Basic YTpi"}
    client, server = h2_origin.pair(proxy, fields, end=False)
    has(server.asked, **fields | {"proxy-authorization": None})
    client.send(client.data(1, b"up"), client.head(1, {"x-sum": "2"}, end=True))
    assert (server.body(1), server.fields(1)) == (b"up", {"x-sum": "2"})
    server.send(server.head(1, {":status": "201"}), server.data(1, b"down"))
    server.send(server.head(1, {"x-sum": "4"}, end=True))
    assert client.fields(1) == {":status": "201"}
    assert (client.body(1), client.fields(1)) == (b"down", {"x-sum": "4"})


@pytest.mark.parametrize(
    ("fields", "status", "reason"),
    [
        ({":authority": OTHER}, "403", "host_mismatch"),
        ({":authority": BLOCKED}, "403", "host_mismatch"),
        ({":scheme": "http"}, "400", "invalid_request"),
        ({":path": f"https://{BLOCKED}/"}, "400", "invalid_request"),
    ],
)
def test_a_refused_upload_is_answered_at_once_and_alone(proxy, h2_origin, fields, status, reason):
    client, server = h2_origin.pair(proxy)
    client.ask(3, fields, end=False).send(client.data(3, b"unfinished"))
    has(client.fields(3), **{":status": status, "x-deny-reason": reason})
    has(proxy.log.wait_for("decision", decision="deny"), reason=reason)
    assert client.reset_code(3) == 0  # so that it stops sending
    client.ask(5, {"x-which": "last"})
    assert server.fields()["x-which"] == "last"
    assert not [x for x in server.unread if isinstance(x, DataFrame)]


@pytest.mark.parametrize(
    "fields",
    [{"host": BLOCKED}, {"x-one": f"1\r\nhost: {BLOCKED}"}, {":authority": f"{BLOCKED}@{API}"}],
)
def test_a_malformed_request_ends_the_connection(proxy, h2_origin, fields):
    client = Client(proxy, h2_origin.authority()).ask(1, fields)
    assert client.take(GoAwayFrame).error_code
    has(proxy.log.wait_for("decision", kind="http"), reason="invalid_request")
    assert [x.received for x in h2_origin.connections if x.received] == []


def test_bytes_that_come_with_the_handshake_are_read_after_our_preface(proxy, h2_origin):
    context = proxy.trust()
    context.set_alpn_protocols(["h2"])
    for early in (PREFACE + SettingsFrame().serialize(), b"this is no preface of HTTP/2"):
        tunnel, tls = proxy.tunnel(h2_origin.authority()), TlsSession(context, API)
        received = b""
        while not tls.shake(received):
            received = tunnel.send(tls.unsent()).read_some()
        tunnel.send(tls.unsent() + tls.encrypt(early))
        plain = next(filter(None, map(tls.decrypt, iter(tunnel.read_some, b""))))
        first, _ = Frame.parse_frame_header(memoryview(plain[:9]))
        assert (type(first), set(first.flags)) == (SettingsFrame, set())
    tunnel.read_until_cut()
    has(proxy.log.wait_for("decision", kind="http"), reason="invalid_request")


@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_a_refused_host_is_told_in_http2(proxy, method):
    client = Client(proxy, f"{BLOCKED}:443").ask(1, {":method": method})
    has(client.fields(1), **{":status": "403", "x-denied-host": BLOCKED})
    client.take(GoAwayFrame)
    body = b"".join(x.data for x in client.unread if isinstance(x, DataFrame))
    assert body.startswith(b"Host not in allowlist") == (method == "GET")


def test_an_origin_without_http2_is_a_502_for_each_request(proxy, tls_origin):
    client = Client(proxy, tls_origin.authority())
    client.send(client.request(1), client.request(3, {":method": "HEAD"}))
    for number in (1, 3):
        fields = client.fields(number)
        assert fields[":status"] == "502"
        assert fields["proxy-status"] == "egressgate; error=http_protocol_error"
    assert client.take(GoAwayFrame).error_code == 0
    assert {x.stream_id for x in client.unread if isinstance(x, DataFrame)} == {1}
    assert tls_origin.requests == []
