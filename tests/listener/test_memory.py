"""Whatever a peer sends or fails to read, the proxy holds back the sender and keeps nothing."""

import queue
import socket
from contextlib import contextmanager, suppress
from random import Random

import pytest

from tests.listener.tools import FLOOD, PORTABLE, planted, push, repeated
from tests.support.decision_log import has
from tests.support.marks import also_opened
from tests.support.messages import CHUNKED, Reply, chunk, connect, head, request, response
from tests.support.origins import HELLO, say_hello
from tests.support.policies import API
from tests.support.resolver import fresh_name
from tests.support.resources import MIB, descriptors, peak_rss
from tests.support.tls import client_hello
from tests.support.waiting import PATIENCE, wait_until

READERS = 40  # more than there are pipes
BLOCK = Random(1).randbytes(65537)


@contextmanager
def flat_memory(proxy):
    before = peak_rss(proxy.pid)
    yield
    assert peak_rss(proxy.pid) - before < 12 * MIB


@pytest.mark.parametrize("code", ["", PORTABLE], ids=["native", "portable"])
@also_opened
def test_many_slow_readers_each_get_their_own_bytes(launch, origin, tmp_path, code):
    proxy, stalled = launch(env=planted(tmp_path, code)), queue.Queue()
    assert proxy.get(origin.url(), {"Connection": "close"}).body == HELLO
    before = descriptors(proxy.pid)

    def block(number):
        return Random(number).randbytes(65537)

    def app(asked):
        number, stream = int(asked.target[1:]), asked.stream
        stream.sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 128 * 1024)
        stream.send(response(b"", {"Content-Length": None}))
        stalled.put((number, push(stream, block(number))))

    origin.app = app
    with flat_memory(proxy):
        clients = [proxy.dial().send(request(origin.url(path=f"/{n}"))) for n in range(READERS)]
        sizes = dict(stalled.get(timeout=PATIENCE * 2) for _ in clients)
        assert max(sizes.values()) < FLOOD
        for number, client in enumerate(clients):
            if number % 4 == 0:
                client.abort()  # what its pipe holds must not turn up in another's reply
                continue
            is_intact = Reply(client).body == repeated(block(number), sizes[number])
            assert is_intact, number
            client.received.clear()
            client.close()
    wait_until(lambda: descriptors(proxy.pid) <= before, "the descriptors to be given back")


def test_slow_senders_hold_up_no_one(launch, origin):
    proxy, upload = launch(), request(origin.url(), CHUNKED, "PUT", chunk(b"data") + chunk(b""))
    with flat_memory(proxy):
        clients = [proxy.dial() for _ in range(100)]
        for start in range(0, len(upload), 5):
            for client in clients:
                client.send(upload[start : start + 5])
            assert proxy.get(origin.url()).body == HELLO
        assert [Reply(client).body for client in clients] == [HELLO] * 100
    assert [x.body for x in origin.requests if x.method == "PUT"] == [b"data"] * 100


def test_a_closed_connection_keeps_nothing(launch, origin):
    proxy, unfinished = launch(), request(origin.url(), {"X-Padding": "a" * 60_000})[:-4]
    with flat_memory(proxy):
        for _ in range(50):
            clients = [proxy.dial().send(unfinished) for _ in range(20)]
            proxy.catch_up()
            for client in clients:
                client.abort()


@also_opened
def test_pipelining_that_is_never_read_is_held_back(launch, origin):
    proxy = launch()
    origin.app = lambda asked: response(BLOCK) if asked.target == "/large" else say_hello(asked)
    with flat_memory(proxy):
        assert push(proxy.dial(), request(origin.url(path="/large")) * 1000) < FLOOD
        assert proxy.get(origin.url()).body == HELLO


@pytest.mark.parametrize("kind", ["request", "tunnel"])
def test_an_upload_during_a_slow_lookup_is_held_back_and_arrives_whole(launch, tcp_origin, kind):
    proxy, host, arrived = launch(), fresh_name(), queue.Queue()
    tcp_origin.script = lambda stream: arrived.put(stream.read_to_end())
    start = request(tcp_origin.url(host), {"Content-Length": FLOOD * 2}, "PUT")
    if kind == "tunnel":
        start = connect(tcp_origin.authority(host)) + client_hello(host)
    proxy.dns.hold(host)
    with flat_memory(proxy):
        client = proxy.dial().send(start)
        size = push(client, BLOCK)
        assert size < FLOOD
        proxy.dns.release(host)
        client.half_close()
        is_intact = arrived.get(timeout=PATIENCE).endswith(start[-4:] + repeated(BLOCK, size))
    assert is_intact


@also_opened
def test_endless_interim_replies_are_held_back(launch, origin):
    proxy, stalled = launch(), queue.Queue()
    hint = head("HTTP/1.1 103 Early Hints", {"Link": "a" * 1000})

    def app(asked):
        stalled.put(size := push(asked.stream, hint * 64))
        return hint[size % len(hint) :] + response(HELLO)

    origin.app = app
    with flat_memory(proxy):
        client = proxy.dial().send(request(origin.url(), {"Connection": "close"}))
        size = stalled.get(timeout=PATIENCE)
        assert size < FLOOD
        received = client.read_to_end()
    assert (received.count(hint), received[-len(HELLO) :]) == (size // len(hint) + 1, HELLO)


@pytest.mark.parametrize(
    ("start", "filler"),
    [(b"0\r\n", b"X-Trailer: a\r\n"), (b"0\r\nX-Trailer: ", b"a"), (b"1;", b"a"), (b"0", b"0")],
    ids=["trailers", "one trailer", "an extension", "a size"],
)
def test_endless_chunk_framing_is_cut_off_in_both_directions(proxy, origin, start, filler):
    endless = start + repeated(filler, MIB)
    reply = proxy.ask(request(origin.url(), CHUNKED, "PUT", endless))
    assert reply.refusal == (400, "invalid_request")
    assert len(origin.everything_received()) < 1000

    def app(asked):
        with suppress(ConnectionError):
            asked.stream.send(response(endless, CHUNKED)).read_to_end()

    origin.app = app
    assert proxy.get(origin.url(API)).stream.read_until_cut() == b""
    has(proxy.log.close_of(method="GET"), error="http_response_incomplete")
