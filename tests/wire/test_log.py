"""What the decision log says. The launcher checks every line of every test against the schema."""

import signal
from datetime import UTC, datetime, timedelta

import pytest

from tests.support import messages
from tests.support.decision_log import has
from tests.support.marks import about_relayed_tls, about_the_dial, serve_only
from tests.support.messages import response
from tests.support.origins import HELLO
from tests.support.policies import API, BLOCKED, OTHER
from tests.support.proxy import echoes
from tests.support.resolver import fresh_name
from tests.support.tls import client_hello
from tests.support.waiting import wait_until


def test_the_log_opens_with_the_policy_and_numbers_its_decisions(launch, origin):
    proxy = launch(env={"TZ": "JST-9"})
    for host in (API, BLOCKED, OTHER):
        proxy.get(origin.url(host))
    policy = proxy.log.records()[0]
    has(policy, v=1, event="policy", environment="test")
    has(policy["networking"], type="limited")
    assert set(policy["networking"]["allowed_hosts"]) == {API, OTHER, "*.cdn.example.com"}
    assert abs(datetime.fromisoformat(policy["ts"]) - datetime.now(UTC)) < timedelta(hours=1)

    decisions = proxy.log.decisions(policy=policy["policy"], environment="test")
    prefix, first = decisions[0]["id"].rsplit("-", 1)
    assert [record["id"] for record in decisions] == [
        f"{prefix}-{int(first) + n}" for n in range(3)
    ]


@about_relayed_tls
def test_a_tunnel_is_one_decision_and_one_close(proxy, tcp_origin):
    tunnel = proxy.echo_tunnel(tcp_origin)
    assert echoes(tunnel, bytes(1000))
    tcp_origin.connections[0].send(bytes(500))
    tunnel.read(500)
    tunnel.close()
    up = len(client_hello(API)) + 1000
    close = proxy.log.close_of(kind="connect")
    has(close, host=API, address="127.0.0.1", bytes_up=up, bytes_down=up + 500, error=None)
    [decision] = proxy.log.decisions()
    has(decision, decision="allow", enforced=True, method="CONNECT", parent=None)
    has(decision, host=API, port=tcp_origin.port, client="127.0.0.1")


def test_a_request_closes_with_its_status_and_sizes(proxy, origin):
    origin.app = lambda request: response(request.body * 3, status=404)
    assert proxy.ask(messages.request(origin.url(), method="POST", body=bytes(10_000))).body
    close = proxy.log.close_of(kind="http", method="POST", port=origin.port)
    has(close, host=API, address="127.0.0.1", status=404, error=None)
    assert 10_000 <= close["bytes_up"] < 11_000
    assert 30_000 <= close["bytes_down"] < 31_000


@pytest.mark.parametrize(("scheme", "port"), [("http", 80), ("https", 443)])
def test_a_url_without_a_port_has_its_schemes(proxy, scheme, port):
    name = fresh_name()
    proxy.dns.fail(name)  # so that there is nothing to dial
    proxy.get(f"{scheme}://{name}/")
    has(proxy.log.wait_for("decision", host=name), decision="allow", port=port)


@about_the_dial
def test_a_decision_is_logged_before_the_origin_is_dialled(proxy, origin):
    logged_by_then, converse = [], origin.script

    def script(stream):
        logged_by_then.append(len(proxy.log.decisions()))
        converse(stream)

    origin.script = script
    assert proxy.get(origin.url()).body == HELLO
    assert proxy.connect(origin.authority()).status == 200
    wait_until(lambda: len(logged_by_then) == 2, "both connections")
    assert logged_by_then == [1, 2]


def test_a_health_check_leaves_no_record(proxy):
    proxy.dial().abort()
    check = proxy.dial()
    check.half_close()
    assert check.read_until_cut() == b""
    proxy.catch_up()
    assert len(proxy.log.records()) == 1  # that of catching up


def test_no_path_query_header_or_body_is_logged(launch, origin):
    proxy = launch()
    path, headers = "/hook/SECRET?token=SECRET", {"Authorization": "Bearer SECRET"}
    proxy.dns.fail(OTHER)
    for host, status in [(API, 200), (BLOCKED, 403), (OTHER, 502), ("a..example.com", 400)]:
        data = messages.request(origin.url(host, path), headers, "POST", b"SECRET")
        assert proxy.ask(data).status == status
    proxy.ask(messages.request(origin.url(f"user:SECRET@{API}"), {"Host": API}))
    proxy.verify()
    assert b"secret" not in proxy.log.read().lower()
    assert "secret" not in proxy.process.output.lower()


@serve_only
def test_without_a_file_stdout_is_the_log_and_nothing_else(launch, origin):
    proxy = launch(log=None)
    assert proxy.get(origin.url()).body == HELLO
    proxy.log.close_of(host=API)
    assert [record["event"] for record in proxy.log.records()] == ["policy", "decision", "close"]


def test_an_existing_log_is_appended_to(launch, origin):
    first = launch()
    first.get(origin.url(BLOCKED))
    launch(log=first.log_path).get(origin.url(BLOCKED))
    assert len(first.log.decisions(host=BLOCKED)) == 2


@pytest.mark.parametrize(
    ("way", "sighup"), [("serve", True), ("serve", False), ("mitmdump", False)]
)
def test_a_renamed_log_is_reopened_and_no_line_is_lost(launch, origin, sighup):
    proxy = launch()
    sent = []

    def send_until_reopened():
        sent.append(proxy.get(origin.url(BLOCKED)))
        return proxy.log_path.exists() and BLOCKED in proxy.log_path.read_text()

    assert send_until_reopened()
    rotated = proxy.log_path.rename(proxy.log_path.with_name("decisions.1.jsonl"))
    if sighup:
        proxy.process.signal(signal.SIGHUP)
    wait_until(send_until_reopened, "a record in a new file")
    assert rotated.read_text().endswith("\n")
    assert len(proxy.log.decisions(host=BLOCKED)) == len(sent)
