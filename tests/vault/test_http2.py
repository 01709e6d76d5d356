"""Secrets in HTTP/2 and gRPC."""

import gzip

import grpc
import pytest

from tests.support.decision_log import has
from tests.support.grpc_peers import GrpcOrigin
from tests.support.http2_peers import Client, Http2Origin
from tests.vault.vaults import SECRET, bearer

TEXT = SECRET.decode()


@pytest.fixture
def h2_origin(ca):
    with Http2Origin(ca) as origin:
        yield origin


@pytest.mark.parametrize("compression", [None, grpc.Compression.Gzip])
def test_grpc_metadata_is_swapped_and_all_that_returns_is_scrubbed(proxy, ca, key, compression):
    seen, padding = [], b"." * 1000

    def app(messages, context):
        seen.extend([dict(context.invocation_metadata())["authorization"], next(messages)])
        if compression:
            context.set_compression(compression)
        context.send_initial_metadata([("x-key", TEXT)])
        yield padding + SECRET
        context.abort(grpc.StatusCode.UNAUTHENTICATED, f"bad key {TEXT}")

    with GrpcOrigin(ca) as service:
        service.app = app
        call = service.client(proxy).stream([key], metadata=tuple(bearer(proxy).items()))
        assert next(call) == padding + b"*" * len(SECRET)
        assert ("x-key", key.decode()) in call.initial_metadata()
        assert call.details() == f"bad key {key.decode()}"
    assert seen == [f"Bearer {TEXT}", key]
    has(proxy.log.close_of(kind="http"), credentials=["KEY"])
    assert "Lowercased" not in proxy.process.output


def test_a_sized_body_each_way(proxy, h2_origin, key):
    client = Client(proxy, h2_origin.authority())
    client.ask(1, {"content-length": str(len(key))}, end=False)
    client.send(client.data(1, key[:40]), client.data(1, key[40:], end=True))
    server = h2_origin.accept()
    assert (server.fields(1)["content-length"], server.body(1)) == (str(len(SECRET)), SECRET)
    server.reply(1, SECRET, {"content-length": str(len(SECRET))})
    assert (client.fields(1)["content-length"], client.body(1)) == (str(len(key)), key)


def test_a_compressed_body_and_its_trailers(proxy, h2_origin, key):
    client, server = h2_origin.pair(proxy)
    head = server.head(1, {":status": "200", "content-encoding": "gzip"})
    trailers = server.head(1, {"x-key": TEXT}, end=True)
    server.send(head, server.data(1, gzip.compress(SECRET + b"sk")), trailers)
    assert client.fields(1) == {":status": "200"}
    assert (client.body(1), client.fields(1)) == (key + b"sk", {"x-key": key.decode()})


def test_a_reply_to_head_keeps_its_length(proxy, h2_origin):
    client, server = h2_origin.pair(proxy, {":method": "HEAD"})
    server.reply(1, fields={"content-length": "99"})
    assert client.fields(1)["content-length"] == "99"


def test_a_long_stream_of_small_compressed_messages_is_not_taken_for_a_bomb(proxy, h2_origin):
    client, server = h2_origin.pair(proxy)
    fields = {":status": "200", "content-type": "application/grpc", "grpc-encoding": "gzip"}
    message = b"\1" + len(packed := gzip.compress(b"x")).to_bytes(4) + packed
    server.send(server.head(1, fields), *(server.data(1, message * 600) for _ in range(4)))
    server.send(server.data(1, b"", end=True))
    client.fields(1)
    assert client.body(1) == b"\0\0\0\0\1x" * 2400


def test_a_reply_that_cannot_be_searched_fails_alone(proxy, h2_origin):
    client, server = h2_origin.pair(proxy)
    server.send(server.head(1, {":status": "200", "content-encoding": "compress"}))
    assert client.fields(1)[":status"] == "502"
    assert server.reset_code(1)
    client.ask(3)
    assert server.fields(3)


def test_a_malformed_reply_reaches_no_message(proxy, h2_origin):
    client, server = h2_origin.pair(proxy)
    server.reply(1, fields={"x-key": f"{TEXT}\n"})
    assert client.fields(1)[":status"] == "502"
