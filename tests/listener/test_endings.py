"""Whichever peer leaves, and in whatever state, the other is told and the log is complete."""

import queue
import signal
import threading
from contextlib import suppress

import pytest

from tests.listener.tools import FLOOD, frozen, push
from tests.support.decision_log import has
from tests.support.marks import about_relayed_tls, also_opened
from tests.support.messages import Reply, request, response
from tests.support.origins import HELLO
from tests.support.policies import API, BLOCKED, OTHER, limited
from tests.support.tls import client_hello
from tests.support.waiting import PATIENCE, wait_until

BLOCK = bytes(65536)


@pytest.mark.parametrize("where", ["alone", "pipelined", "in a tunnel"])
def test_the_origin_learns_that_a_waiting_client_has_closed(proxy, origin, where):
    def app(asked):
        return response(HELLO) if asked.target == "/" else asked.stream.read_to_end() or None

    origin.app = app
    poll = request(origin.url(path="/poll"))
    if where == "alone":
        client = proxy.dial().send(poll)
    elif where == "pipelined":
        client = proxy.dial().send(request(origin.url()) + poll)
        assert Reply(client).body == HELLO
    else:
        client = proxy.tunnel(origin.authority()).send(request("/poll", {"Host": API}))
    wait_until(lambda: any(x.target == "/poll" for x in origin.requests), "the request")
    client.close()
    origin.everything_received()


@about_relayed_tls
def test_a_tunnel_carries_on_upwards_after_the_origin_shuts_its_side(proxy, tcp_origin):
    hello = client_hello(API)

    def script(stream):
        stream.read(len(hello))
        stream.half_close()
        stream.read_to_end()

    tcp_origin.script = script
    tunnel = proxy.tunnel(tcp_origin.authority()).send(hello)
    assert tunnel.read_to_end() == b""
    tunnel.send(b"last words").close()
    assert tcp_origin.everything_received() == hello + b"last words"


def test_a_tunnel_that_is_full_both_ways_ends_when_the_client_resets(proxy, tcp_origin):
    tunnel = proxy.echo_tunnel(tcp_origin)
    push(tunnel, BLOCK)
    tunnel.abort()
    proxy.log.wait_for("close")


@pytest.mark.parametrize(
    ("kind", "opened"), [("tunnel", False), ("request", False), ("request", True)]
)
def test_a_client_that_is_stuck_sending_is_freed_when_the_origin_resets(proxy, tcp_origin, kind):
    is_stuck, is_full = threading.Event(), threading.Event()

    def script(stream):
        stream.read_some()
        push(stream.send(response(b"", {"Content-Length": FLOOD * 2})), BLOCK)
        is_full.set()
        is_stuck.wait(PATIENCE)
        stream.abort()

    tcp_origin.script = script
    if kind == "tunnel":
        client = proxy.tunnel(tcp_origin.authority()).send(client_hello(API))
    else:
        client = proxy.dial().send(request(tcp_origin.url(), {"Content-Length": FLOOD * 4}, "PUT"))
    assert is_full.wait(PATIENCE)
    push(client, BLOCK)
    is_stuck.set()
    with suppress(ConnectionError):  # a reset frees it as well as a reader does; a timeout fails
        client.send(bytes(FLOOD // 2))


@also_opened
def test_a_reload_does_not_pass_off_a_cut_body_as_whole(launch, origin):
    def app(asked):
        asked.stream.send(response(HELLO, {"Content-Length": None})).read_to_end()

    origin.app = app
    proxy = launch()
    client = proxy.get(origin.url()).stream
    assert client.read(len(HELLO)) == HELLO
    proxy.config.write_text(limited(OTHER))
    with pytest.raises(ConnectionResetError):
        client.read_to_end()
    has(proxy.log.wait_for("close"), error="policy_changed")


@also_opened
def test_a_reload_cuts_a_tunnel_in_each_state(launch, origin):
    proxy, inner = launch(), {"Host": origin.authority()}
    silent, in_hello, idle, in_head, in_body = (proxy.tunnel(origin.authority()) for _ in range(5))
    in_hello.send(client_hello(API)[:20])
    assert Reply(idle.send(request("/", inner))).body == HELLO
    in_head.send(b"GET / HTTP/1.1\r\n")
    in_body.send(request("/", inner | {"Content-Length": 9}, "PUT"))
    wait_until(lambda: len(origin.requests) == 2, "the upload to begin")
    proxy.config.write_text(limited(OTHER))
    for tunnel in (silent, in_hello, idle, in_head, in_body):
        assert tunnel.read_until_cut() == b""
    origin.everything_received()
    assert len(proxy.log.records("close", error="policy_changed")) == 6


@also_opened
def test_an_origin_that_never_answers_is_a_504(launch, tcp_origin):
    tcp_origin.script = lambda stream: stream.read_to_end()
    proxy = launch(idle_timeout=3, add_host=f"{API}=127.0.0.1")
    assert proxy.get(tcp_origin.url()).status == 504
    has(proxy.log.wait_for("close"), status=504, error="connection_read_timeout")


@also_opened
def test_a_request_during_the_drain_is_the_last_on_its_connection(launch, origin):
    proxy, uploads = launch(), queue.Queue()
    origin.app = lambda asked: uploads.put(asked) or response(asked.body)
    client = proxy.dial().send(request(origin.url(), {"Content-Length": 4}, "PUT"))
    uploads.get(timeout=PATIENCE)
    proxy.process.signal(signal.SIGTERM)

    wait_until(proxy.refuses_connections, "the proxy to stop accepting")
    reply = Reply(client.send(b"data" + request(origin.url())))
    assert (reply.headers["connection"], client.read_to_end()) == ("close", b"data")
    assert proxy.process.wait() == 0


def test_nothing_is_let_through_after_the_last_close_record(launch, origin):
    """Each client's allowed request comes one turn later, so one meets each step of the exit."""
    proxy = launch(add_host=f"{API}=127.0.0.1")
    refused, clients = request(origin.url(BLOCKED)), [proxy.dial() for _ in range(60)]
    for client in clients:
        assert Reply(client.send(refused)).body
    with frozen(proxy):
        for turns, client in enumerate(clients):
            client.send(refused * turns + request(origin.url()))
        for number in (signal.SIGTERM, signal.SIGINT):  # a second signal ends the drain
            proxy.process.signal(number)
    proxy.process.wait()
    allowed = {record["id"] for record in proxy.log.decisions(decision="allow")}
    assert allowed == {record["id"] for record in proxy.log.records("close")}
