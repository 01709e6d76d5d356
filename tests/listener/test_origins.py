"""Origin connections: whose they are, when they are tried again, and how long a lookup lasts."""

import pytest

from tests.listener.tools import planted
from tests.support.marks import about_many_hosts, about_plain_http, about_the_dial
from tests.support.messages import Reply, connect, request, response
from tests.support.origins import HELLO, HttpOrigin
from tests.support.policies import API, OTHER
from tests.support.resolver import fresh_name
from tests.support.waiting import wait_until

# Nothing fails by itself here. The handshake only waits, so that the origin's reset comes first.
LATE_HANDSHAKE = """\
import select

from egressgate.net.stream import Stream

detach = Stream.detach


def late(stream):
    sock, unsent = detach(stream)
    open({dialled!r}, "w").close()
    select.select([sock], [], [], 10)
    return sock, unsent


Stream.detach = late
"""


def fetch(client, url, **how):
    reply = Reply(client.send(request(url, **how)))
    return reply.status, reply.body


def answer_once_a_connection(origin, last_words=b""):
    def app(asked):
        assert asked.body is not None
        if [x.stream for x in origin.requests].count(asked.stream) == 1:
            return response(HELLO)
        return asked.stream.send(last_words).close()

    origin.app = app


@about_many_hosts
def test_each_client_connection_has_origin_connections_of_its_own(proxy, origin):
    clients, streams = [proxy.dial(), proxy.dial()], []
    for _ in range(2):
        for client in clients:
            for host in (API, OTHER):
                assert fetch(client, origin.url(host)) == (200, HELLO)
                streams.append(origin.requests[-1].stream)
    assert streams[:4] == streams[4:]
    assert origin.dialled() == 4
    for client in clients:
        client.close()
    origin.everything_received()


@about_plain_http
def test_a_plain_connection_is_not_reused_for_https(proxy, origin):
    client = proxy.dial()
    assert fetch(client, origin.url()) == (200, HELLO)
    origin.script = lambda stream: stream.read_some()
    assert fetch(client, f"https://{origin.authority()}/secret")[0] == 502
    assert b"secret" not in origin.everything_received()


def test_an_origin_that_says_close_is_not_reused(proxy, origin):
    origin.app = lambda _: response(HELLO, {"Connection": "close"})
    client = proxy.dial()
    assert [fetch(client, origin.url()) for _ in range(2)] == [(200, HELLO)] * 2
    assert origin.dialled() == 2


@about_many_hosts
def test_a_client_connection_keeps_only_a_few_origins(proxy, origin):
    client = proxy.dial()
    for _ in range(30):
        assert fetch(client, origin.url(fresh_name())) == (200, HELLO)
    wait_until(
        lambda: sum(x.sock.fileno() >= 0 for x in origin.connections) <= 10, "the older to close"
    )


@about_plain_http
def test_a_tunnel_to_a_kept_origin_leaves_no_connection_behind(proxy, origin):
    client = proxy.dial()
    assert fetch(client, origin.url()) == (200, HELLO)
    assert Reply(client.send(connect(origin.authority()))).status == 200
    assert fetch(client, "/", headers={"Host": origin.authority()}) == (200, HELLO)
    client.close()
    origin.everything_received()


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_an_idempotent_request_is_sent_again_when_a_kept_origin_closes(proxy, origin, method):
    answer_once_a_connection(origin)
    client = proxy.dial()
    assert [fetch(client, origin.url(), method=method) for _ in range(2)] == [(200, HELLO)] * 2
    assert (len(origin.requests), origin.dialled(), len(proxy.log.decisions())) == (3, 2, 2)


@pytest.mark.parametrize(
    ("method", "body", "last_words"),
    [("POST", b"", b""), ("PATCH", b"", b""), ("PUT", b"spent", b""), ("GET", b"", b"HTTP/1.1 2")],
)
def test_no_other_request_is_sent_again(proxy, origin, method, body, last_words):
    """RFC 9110, 9.2.2."""
    answer_once_a_connection(origin, last_words)
    client = proxy.dial()
    assert fetch(client, origin.url()) == (200, HELLO)
    assert fetch(client, origin.url(), method=method, body=body)[0] == 502
    assert (len(origin.requests), origin.dialled()) == (2, 1)


def test_a_request_is_sent_again_only_once(proxy, origin):
    client = proxy.dial()
    assert fetch(client, origin.url()) == (200, HELLO)
    origin.app = lambda _: None
    assert fetch(client, origin.url())[0] == 502
    assert (len(origin.requests), origin.dialled()) == (3, 2)


def test_a_reset_just_before_the_tls_handshake_is_a_502_and_harms_no_later_client(
    launch, tmp_path, origin, tcp_origin
):
    dialled = tmp_path / "dialled"
    proxy = launch(env=planted(tmp_path, LATE_HANDSHAKE.format(dialled=str(dialled))))
    tcp_origin.script = lambda stream: wait_until(dialled.exists, "the dial") and stream.abort()
    client = proxy.dial().send(request(f"https://{tcp_origin.authority()}/"))
    answer = client.read_until_cut()
    client.close()
    assert [proxy.get(origin.url()).body for _ in range(3)] == [HELLO] * 3
    assert answer.startswith(b"HTTP/1.1 502 ")


def test_an_answer_is_kept_for_its_ttl(launch, origin):
    proxy = launch(allow_address="127.0.0.0/30")
    with HttpOrigin(lambda _: response(b"moved"), address="127.0.0.2", port=origin.port):
        for host, ttl in ((OTHER, 300), (API, 1)):
            proxy.dns.answer(host, "127.0.0.1", ttl=ttl)
            assert proxy.get(origin.url(host)).body == HELLO
            proxy.dns.answer(host, "127.0.0.2")
        wait_until(lambda: proxy.get(origin.url(API)).body == b"moved", "the short TTL to end")
        assert proxy.get(origin.url(OTHER)).body == HELLO


def test_a_slow_name_is_waited_for_however_quick_the_others_were(launch, origin):
    """c-ares learns from those to give up early. Each attempt asks for A and AAAA."""
    proxy, slow = launch(), fresh_name()
    assert [proxy.get(origin.url(fresh_name())).status for _ in range(5)] == [200] * 5
    proxy.dns.hold(slow)
    client = proxy.dial().send(request(origin.url(slow)))
    wait_until(lambda: proxy.dns.asked().count(slow) > 2, "a second attempt")
    proxy.dns.release(slow)
    assert Reply(client).body == HELLO


def test_a_name_that_had_no_address_is_soon_looked_up_again(proxy, origin):
    host = fresh_name()
    proxy.dns.answer(host)
    assert proxy.get(origin.url(host)).status == 502
    proxy.dns.answer(host, "127.0.0.1")
    wait_until(lambda: proxy.get(origin.url(host)).status == 200, "a second lookup")


@about_the_dial
def test_clients_that_wait_for_one_name_share_a_lookup_and_may_leave(proxy, origin):
    host = fresh_name()
    proxy.dns.hold(host)
    leaver, *others = [proxy.dial().send(request(origin.url(host))) for _ in range(20)]
    proxy.catch_up()
    leaver.abort()
    proxy.dns.release(host)
    assert [Reply(client).body for client in others] == [HELLO] * 19
    assert len(proxy.log.decisions(host=host)) == 20
    assert proxy.dns.asked().count(host) < 20
