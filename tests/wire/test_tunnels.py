"""CONNECT: what passes through a tunnel, and what is stopped at its first bytes."""

import pytest

from tests.support import messages
from tests.support.decision_log import has
from tests.support.marks import about_relayed_tls
from tests.support.messages import Reply
from tests.support.origins import HELLO, echo
from tests.support.policies import API, BLOCKED, OTHER, limited
from tests.support.proxy import echoes
from tests.support.tls import PADDING, client_hello, dummy_ech

SSH = b"SSH-2.0-OpenSSH_9.6\r\n"
POSTGRESQL = b"\x00\x00\x00\x08\x04\xd2\x16\x2f"


def greet_then_echo(stream):
    echo(stream.send(SSH))


def assert_refused_inside(proxy, **fields):
    tunnel = proxy.log.wait_for("decision", kind="connect", decision="allow", parent=None)
    has(proxy.log.wait_for("decision", decision="deny", parent=tunnel["id"]), **fields)


@about_relayed_tls
def test_tls_is_relayed_unopened(proxy, tls_origin, ca):
    tunnel = proxy.tunnel(tls_origin.authority())
    tunnel.start_tls(ca.client_context(), server_hostname=API)  # trusts only the origin's CA
    assert Reply(tunnel.send(messages.request("/", {"Host": API}))).body == HELLO


@pytest.mark.parametrize(
    ("version", "headers"),
    [
        ("HTTP/1.0", {}),
        ("HTTP/1.0", {"Host": "proxy.example.com:3128"}),
        ("HTTP/1.1", {"Host": "proxy.example.com:3128"}),
        ("HTTP/1.1", {"Host": API}),
        ("HTTP/1.1", {"Host": API, "Connection": "close"}),
    ],
    ids=str,
)
@about_relayed_tls
def test_a_connect_needs_only_its_target(proxy, tcp_origin, version, headers):
    reply = proxy.ask(messages.head(f"CONNECT {tcp_origin.authority()} {version}", headers))
    assert reply.status == 200
    assert echoes(reply.stream, client_hello(API))


@pytest.mark.parametrize(
    "hello",
    [
        pytest.param(client_hello(API), id="small"),
        pytest.param(client_hello("API.Example.COM"), id="upper case"),
        pytest.param(client_hello(API, record_size=20), id="many records"),
        pytest.param(client_hello(API, {PADDING: bytes(2000)}), id="2 KB"),
        pytest.param(client_hello(API, {PADDING: bytes(40_000)}), id="40 KB"),
        pytest.param(client_hello(API, dummy_ech()), id="dummy ECH"),
    ],
)
@about_relayed_tls
class TestHelloIsRelayedWhole:
    def test_in_the_same_write_as_the_connect(self, proxy, tcp_origin, hello):
        reply = proxy.ask(messages.connect(tcp_origin.authority()) + hello)
        assert reply.status == 200
        assert reply.stream.read(len(hello)) == hello
        assert echoes(reply.stream)

    def test_split_over_writes(self, proxy, tcp_origin, hello):
        tunnel = proxy.tunnel(tcp_origin.authority())
        for piece in (hello[:1], hello[1:4], hello[4:30], hello[30:-1]):
            tunnel.send(piece)
            proxy.catch_up()
        assert not any(stream.received for stream in tcp_origin.connections)
        assert tunnel.send(hello[-1:]).read(len(hello)) == hello
        assert echoes(tunnel)


@pytest.mark.parametrize("name", [BLOCKED, OTHER])
@pytest.mark.parametrize("record_size", [16384, 20])
def test_a_hello_for_another_host_is_not_forwarded(proxy, tcp_origin, name, record_size):
    tunnel = proxy.tunnel(tcp_origin.authority(API))
    tunnel.send(client_hello(name, record_size=record_size)).read_until_cut()
    assert_refused_inside(proxy, reason="host_mismatch", host=name)
    assert tcp_origin.everything_received() == b""
    assert name not in proxy.lookups()


@pytest.mark.parametrize("name", [None, "", f"{API}\x00.example.net", "api..example.com"])
def test_a_hello_without_a_good_name_is_not_forwarded(proxy, tcp_origin, name):
    proxy.tunnel(tcp_origin.authority()).send(client_hello(name)).read_until_cut()
    assert_refused_inside(proxy, enforced=True)
    assert tcp_origin.everything_received() == b""


def test_a_listed_address_takes_a_hello_without_a_name_and_no_other(launch, tcp_origin):
    proxy = launch(limited("127.0.0.1"))
    authority = tcp_origin.authority("127.0.0.1")
    for name in (BLOCKED, f"{BLOCKED}\x00"):
        proxy.tunnel(authority).send(client_hello(name)).read_until_cut()
    assert tcp_origin.everything_received() == b""
    assert echoes(proxy.tunnel(authority), client_hello(None))


def test_plain_http_in_a_tunnel_is_served_and_logged(proxy, origin):
    tunnel = proxy.tunnel(origin.authority())
    for host in (origin.authority(), API):
        assert Reply(tunnel.send(messages.request("/", {"Host": host}))).body == HELLO
    outer = proxy.log.wait_for("decision", kind="connect")
    assert len(proxy.log.decisions(parent=outer["id"], kind="http", decision="allow")) == 2


@pytest.mark.parametrize("host", [BLOCKED, OTHER])
@pytest.mark.parametrize("good_requests_first", [0, 1])
def test_a_request_in_a_tunnel_must_name_its_host(proxy, origin, host, good_requests_first):
    tunnel = proxy.tunnel(origin.authority(API))
    for _ in range(good_requests_first):
        assert Reply(tunnel.send(messages.request("/", {"Host": API}))).body == HELLO
    reply = Reply(tunnel.send(messages.request("/", {"Host": host})))
    assert reply.refusal == (403, "host_mismatch")
    assert_refused_inside(proxy, reason="host_mismatch", host=host)
    tunnel.close()
    assert host.encode() not in origin.everything_received()


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(messages.request(f"http://{BLOCKED}/", {"Host": API}), id="absolute URL"),
        pytest.param(messages.connect(f"{BLOCKED}:443"), id="second CONNECT"),
    ],
)
def test_an_origin_cannot_be_asked_to_proxy_onwards(proxy, origin, data):
    proxy.dns.fail(BLOCKED)
    tunnel = proxy.tunnel(origin.authority(API)).send(data)
    assert not tunnel.read_some().startswith(b"HTTP/1.1 2")
    tunnel.close()
    assert origin.everything_received() == b""


@pytest.mark.parametrize("data", [SSH, POSTGRESQL, bytes(range(128, 256))], ids=["ssh", "pg", "?"])
def test_other_protocols_are_closed_and_logged(proxy, tcp_origin, data):
    proxy.tunnel(tcp_origin.authority()).send(data).read_until_cut()
    assert_refused_inside(proxy, reason="protocol_not_allowed", host=API)
    assert tcp_origin.everything_received() == b""


def test_nothing_comes_down_a_tunnel_before_its_first_bytes_pass(proxy, tcp_origin):
    tcp_origin.script = greet_then_echo
    tunnel = proxy.tunnel(tcp_origin.authority())
    proxy.catch_up()
    tunnel.send(client_hello(BLOCKED)).read_until_cut()
    assert SSH not in tunnel.received


def test_allow_tcp_opens_one_port_of_one_allowed_host_to_any_protocol(launch, tcp_origin, origin):
    proxy = launch(allow_tcp=[tcp_origin.authority(API), tcp_origin.authority(BLOCKED)])
    assert echoes(proxy.tunnel(tcp_origin.authority(API)), POSTGRESQL)

    tcp_origin.script = greet_then_echo
    tunnel = proxy.tunnel(tcp_origin.authority(API))
    assert tunnel.read(len(SSH)) == SSH
    assert echoes(tunnel, SSH)

    for authority in (tcp_origin.authority(OTHER), origin.authority(API)):
        assert SSH not in proxy.tunnel(authority).send(SSH).read_until_cut()
    assert len(proxy.log.decisions(reason="protocol_not_allowed")) == 2
    assert proxy.connect(tcp_origin.authority(BLOCKED)).refusal == (403, "host_not_allowed")


@about_relayed_tls
def test_a_tunnel_delivers_all_that_the_origin_sent_before_closing(proxy, tcp_origin):
    hello, payload = client_hello(API), bytes(range(256)) * 8192
    tcp_origin.script = lambda stream: stream.read(len(hello)) and stream.send(payload)
    assert proxy.tunnel(tcp_origin.authority()).send(hello).read_to_end() == payload
