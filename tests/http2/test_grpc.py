"""grpcio at both ends. It offers only HTTP/2."""

import queue
import signal
import threading

import grpc
import pytest

from tests.support.decision_log import has
from tests.support.grpc_peers import GrpcOrigin
from tests.support.marks import serve_only
from tests.support.policies import API, BLOCKED, OTHER, limited
from tests.support.resources import MIB, peak_rss
from tests.support.tls import Authority
from tests.support.waiting import PATIENCE


def conversation(client):
    """A call that has been answered once, and the queue that feeds it."""
    outbox = queue.SimpleQueue()
    call = client.stream(iter(outbox.get, None))
    call.add_done_callback(lambda _: outbox.put(None))
    outbox.put(b"first")
    assert next(call) == b"first"
    return call, outbox


def test_a_call_is_one_decision_and_one_close(proxy, service):
    assert service.client(proxy).call(b"x" * 1000) == b"x" * 1000
    tunnel = proxy.log.wait_for("decision", kind="connect")
    close = proxy.log.close_of(kind="http", method="POST", host=API, parent=tunnel["id"])
    has(close, status=200, error=None, address="127.0.0.1")
    assert min(close["bytes_up"], close["bytes_down"]) > 1000


def test_each_message_is_answered_before_the_next_is_sent(proxy, service):
    call, outbox = conversation(service.client(proxy))
    for message in (b"", b"small", bytes(3 * MIB)):
        outbox.put(message)
        assert next(call) == message
    outbox.put(None)
    assert list(call) == []
    assert call.code() == grpc.StatusCode.OK


@pytest.mark.parametrize("replies", [0, 1])
def test_an_error_arrives_while_the_client_is_still_sending(proxy, service, replies):
    def app(messages, context):
        yield from [b"reply"] * replies
        context.set_trailing_metadata([("why-bin", b"\0\xff")])
        context.abort(grpc.StatusCode.NOT_FOUND, "no such thing: é")

    service.app, done = app, threading.Event()
    call = service.client(proxy).stream(iter(done.wait, True))
    with pytest.raises(grpc.RpcError):
        list(call)
    done.set()
    assert (call.code(), call.details()) == (grpc.StatusCode.NOT_FOUND, "no such thing: é")
    assert ("why-bin", b"\0\xff") in call.trailing_metadata()
    has(proxy.log.close_of(kind="http"), status=200, error=None)


def test_cancelling_reaches_the_origin_and_spares_the_connection(proxy, service):
    ended, client = threading.Event(), service.client(proxy)

    def app(messages, context):
        context.add_callback(ended.set)
        yield from messages

    service.app = app
    conversation(client)[0].cancel()
    assert ended.wait(PATIENCE)
    has(proxy.log.close_of(kind="http"), error="client_gone")
    assert client.call() == b"hello"
    assert len(proxy.log.decisions(kind="connect")) == 1


def test_more_calls_than_fit_at_once_share_one_connection(proxy, service):
    method = service.client(proxy).channel.unary_unary("/Test/Call")
    messages = [b"%d" % x for x in range(300)]
    calls = [method.future(x, timeout=5 * PATIENCE) for x in messages]
    assert [call.result() for call in calls] == messages
    assert len(proxy.log.decisions(kind="connect")) == 1
    assert len(proxy.log.decisions(kind="http")) == len(messages)


def test_a_refused_host_says_why(proxy, service):
    error = service.client(proxy, BLOCKED).failure()
    assert error.code() == grpc.StatusCode.PERMISSION_DENIED
    assert error.details().startswith(f"Host not in allowlist: {BLOCKED}. To allow it")
    has(proxy.log.wait_for("decision"), kind="connect", reason="host_not_allowed")
    assert BLOCKED not in proxy.lookups()


def test_another_authority_is_refused(proxy, service):
    options = [("grpc.default_authority", OTHER), ("grpc.ssl_target_name_override", API)]
    error = service.client(proxy, options=options).failure()
    assert error.code() == grpc.StatusCode.PERMISSION_DENIED
    assert error.details().startswith(f"Host does not match the target: {OTHER}")
    has(proxy.log.wait_for("decision", kind="http"), reason="host_mismatch", host=OTHER)
    assert service.calls == 0


def test_an_origin_that_cannot_be_verified(proxy, tmp_path):
    with GrpcOrigin(Authority(tmp_path)) as service:
        error = service.client(proxy).failure()
        assert error.code() == grpc.StatusCode.UNAVAILABLE
        assert error.details().startswith(f"Certificate could not be verified: {API}")
        has(proxy.log.close_of(kind="http"), status=502, error="tls_certificate_error")
        assert service.calls == 0


def test_a_call_outlasts_the_origins_graceful_stop(proxy, service):
    client = service.client(proxy)
    call, outbox = conversation(client)
    left = threading.Event()
    client.channel.subscribe(lambda state: state == grpc.ChannelConnectivity.READY or left.set())
    service.server.stop(5 * PATIENCE)
    assert left.wait(PATIENCE)
    outbox.put(b"second")
    outbox.put(None)
    assert list(call) == [b"second"]


def test_a_reload_cuts_the_call_only_once_its_host_is_gone(launch, ca):
    proxy = launch(limited(API, OTHER))
    with GrpcOrigin(ca) as service:
        call, outbox = conversation(service.client(proxy))
        proxy.config.write_text(limited(API))
        proxy.wait_for_message("Reloaded")
        outbox.put(b"second")
        assert next(call) == b"second"

        proxy.config.write_text(limited(OTHER))
        assert call.code() == grpc.StatusCode.UNAVAILABLE
        has(proxy.log.close_of(kind="http"), error="policy_changed")


@serve_only
def test_stopping_logs_the_calls_that_it_cuts(launch, ca):
    proxy = launch()
    with GrpcOrigin(ca) as service:
        call, _ = conversation(service.client(proxy))
        proxy.process.signal(signal.SIGTERM)
        proxy.process.signal(signal.SIGINT)  # a second signal says not to wait
        assert proxy.process.wait() == 0
        assert call.code() == grpc.StatusCode.UNAVAILABLE
    has(proxy.log.close_of(kind="http"), error="shutdown")


def test_memory_does_not_grow_with_a_transfer(launch, ca):
    proxy, count = launch(), 32
    with GrpcOrigin(ca) as service:
        client = service.client(proxy)
        client.call()
        before = peak_rss(proxy.pid)
        assert sum(map(len, client.stream([bytes(MIB)] * count))) == count * MIB
        assert peak_rss(proxy.pid) - before < 20 * MIB
