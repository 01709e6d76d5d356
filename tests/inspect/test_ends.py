"""close_notify, ragged ends and cuts, on each side of opened TLS; and a real WebSocket."""

import asyncio
from random import Random

import pytest
from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import InvalidStatus

from tests.support.decision_log import has
from tests.support.marks import serve_only
from tests.support.messages import Reply, Request, request, response
from tests.support.origins import HELLO, TcpOrigin
from tests.support.policies import API, BLOCKED
from tests.support.waiting import PATIENCE

UNTIL_CLOSE = {"Content-Length": None}


def test_a_last_reply_is_followed_by_close_notify(proxy, origin):
    assert proxy.get(origin.url(), {"Connection": "close"}).stream.read_to_end() == HELLO


def test_a_sized_reply_is_whole_however_the_origin_then_ends(proxy, origin):
    origin.app = lambda asked: asked.stream.send(response(HELLO)).sock.end_raggedly()
    assert proxy.get(origin.url()).body == HELLO
    has(proxy.log.close_of(kind="http"), error=None)


@serve_only
def test_an_origins_ragged_end_is_passed_on_for_the_client_to_judge(proxy, origin):
    origin.app = lambda asked: asked.stream.send(response(HELLO, UNTIL_CLOSE)).sock.end_raggedly()
    stream = proxy.get(origin.url()).stream
    assert stream.read(len(HELLO)) == HELLO
    with pytest.raises(ConnectionResetError, match="without close_notify"):
        stream.read_some()


@serve_only
@pytest.mark.parametrize("end", ["say_goodbye", "end_raggedly"])
def test_a_client_that_ends_either_way_still_gets_its_reply(proxy, origin, end):
    client = proxy.dial().send(request(origin.url()))
    getattr(client.sock, end)()
    assert Reply(client).body == HELLO
    assert client.read_to_end() == b""


@serve_only
def test_an_upgraded_connection_passes_on_a_half_close(proxy, tcp_origin):
    stream = proxy.echo_tunnel(tcp_origin).send(b"last words")
    stream.half_close()
    assert stream.read_to_end() == b"last words"


def test_a_corrupt_record_ends_the_connection(proxy, origin):
    client = proxy.get(origin.url()).stream
    assert client.read(len(HELLO)) == HELLO
    client.sock.sendmsg([b"\x17\x03\x03\x00\x20" + bytes(32)])  # beneath TLS
    assert client.read_until_cut() == b""
    origin.everything_received()
    assert len(origin.requests) == 1


def test_an_origin_that_closed_before_the_first_request_is_dialled_again(proxy, origin):
    client = proxy.open_tls(origin.authority())
    assert origin.dialled() == 1
    origin.connections[0].half_close()
    proxy.catch_up()
    assert Reply(client.send(request("/", {"Host": API}))).body == HELLO


def test_a_real_websocket(proxy, ca):
    """With asyncio: the threaded client reads and writes one TLS socket at once, and can hang."""

    async def echo(socket):
        async for message in socket:
            await socket.send(message)

    async def converse():
        how = {"proxy": proxy.url, "ssl": proxy.trust(), "open_timeout": PATIENCE}
        async with serve(echo, "127.0.0.1", 0, ssl=ca.server_context(API)) as server:
            port = server.sockets[0].getsockname()[1]
            async with connect(f"wss://{API}:{port}/", **how) as socket:
                for message in ("text", Random(1).randbytes(500_000)):
                    await socket.send(message)
                    is_intact = await socket.recv() == message
                    assert is_intact
                await (await socket.ping())
            assert socket.close_code == 1000
            with pytest.raises(InvalidStatus, match="403"):
                await connect(f"wss://{BLOCKED}:{port}/", **how)

    asyncio.run(asyncio.wait_for(converse(), 3 * PATIENCE))
    has(proxy.log.close_of(kind="http"), status=101, error=None)


@serve_only
def test_an_origin_that_drops_the_connects_connection_at_the_hello_is_dialled_again(proxy, ca):
    def drop_the_first(stream):
        if len(origin.connections) == 1:
            stream.read_some()
        else:
            stream.start_tls(ca.server_context(API), server_side=True)
            Request(stream).stream.send(response(HELLO))

    with TcpOrigin(drop_the_first) as origin:
        assert proxy.get(f"https://{origin.authority()}/").body == HELLO
        assert origin.dialled() == 2
