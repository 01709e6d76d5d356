"""One client cannot take the proxy from another, and a shortage of descriptors passes."""

import re
import resource
from pathlib import Path

import pytest

from tests.listener.tools import descriptor_limit, frozen, planted
from tests.support.messages import Reply, connect, request
from tests.support.origins import HELLO, require_address
from tests.support.policies import API, BLOCKED, OTHER, limited
from tests.support.proxy import echoes
from tests.support.resolver import fresh_name
from tests.support.resources import descriptors
from tests.support.tls import client_hello
from tests.support.waiting import wait_until

LIMIT = 192
NEIGHBOUR = "127.0.0.2"


@pytest.fixture
def cramped(launch, tmp_path):
    require_address(NEIGHBOUR)
    return launch(env=planted(tmp_path, descriptor_limit(LIMIT, LIMIT)))


def fill_with_tunnels(proxy, origin):
    """Open tunnels from one address until it is refused."""
    tunnels = []
    for _ in range(LIMIT):
        reply = proxy.connect(origin.authority())
        if reply.status != 200:
            break
        tunnels.append(reply.stream)
    assert reply.refusal == (503, "overloaded")
    return tunnels


def use_up_descriptors(proxy):
    clients = [proxy.dial(f"127.0.0.{2 + number % 4}") for number in range(LIMIT)]
    proxy.wait_for_message("Cannot accept connections")
    return clients


def wait_until_noticed(proxy, change):
    said = proxy.process.output
    change()
    wait_until(lambda: proxy.process.output != said, "the proxy to notice the change")


def test_the_soft_descriptor_limit_is_raised(launch, tmp_path):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    hard = 4096 if hard == resource.RLIM_INFINITY else min(hard, 4096)
    proxy = launch(env=planted(tmp_path, descriptor_limit(64, hard)))
    descriptors(proxy.pid)  # skips the test where there is no /proc
    limits = Path(f"/proc/{proxy.pid}/limits").read_text()
    assert int(re.search(r"Max open files +(\d+)", limits)[1]) == hard


def test_a_client_at_its_limit_does_not_starve_another(cramped, origin, tcp_origin):
    tunnels = fill_with_tunnels(cramped, tcp_origin)
    assert Reply(cramped.dial(NEIGHBOUR).send(request(origin.url()))).body == HELLO
    assert echoes(tunnels[0], client_hello(API))
    assert cramped.log.wait_for("decision", reason="overloaded")["client"] == "127.0.0.1"
    tunnels[0].close()
    wait_until(lambda: cramped.get(origin.url()).status == 200, "the place to be free again")


def test_every_way_of_leaving_gives_back_the_clients_place(cramped, origin, tcp_origin):
    def room():
        tunnels = fill_with_tunnels(cramped, tcp_origin)
        for tunnel in tunnels:
            tunnel.close()
        return len(tunnels)

    idle, at_first, slow = descriptors(cramped.pid), room(), fresh_name()
    cramped.log.wait_for_closes()
    cramped.dns.hold(slow)
    starts = [
        b"",
        b"GET http://",
        b"nonsense\r\n\r\n",
        request(origin.url()) * 3,
        request(origin.url(slow)),
        request(origin.url(BLOCKED), {"Content-Length": 9}, "PUT"),
        request(origin.url(), {"Content-Length": 9}, "PUT"),
        connect(tcp_origin.authority()),
        connect(tcp_origin.authority()) + client_hello(API),
        connect(tcp_origin.authority()) + client_hello(BLOCKED),
        connect(origin.authority()) + request("/", {"Host": API}),
    ]
    for leave in ("close", "abort"):
        clients = [cramped.dial().send(start) for start in starts]
        cramped.catch_up()
        for client in clients:
            getattr(client, leave)()
    cramped.dns.release(slow)
    cramped.verify()
    wait_until(lambda: descriptors(cramped.pid) <= idle + 1, "the descriptors to be given back")
    wait_until(lambda: room() == at_first, "the client to have all its room again")


def test_a_flood_of_refusals_does_not_go_ahead_of_another_client(launch, origin):
    require_address(NEIGHBOUR)
    proxy, count = launch(add_host=f"{API}=127.0.0.1"), 1000
    neighbour, flooder = proxy.dial(NEIGHBOUR), proxy.dial()
    for client in (neighbour, flooder):
        assert Reply(client.send(request(origin.url(BLOCKED)))).body
    with frozen(proxy):
        flooder.send(request(f"http://{BLOCKED}/") * count)
        neighbour.send(request(origin.url()))
    assert Reply(neighbour).body == HELLO
    assert all(Reply(flooder).body for _ in range(count))
    hosts = [record["host"] for record in proxy.log.decisions()]
    assert hosts.count(BLOCKED) == count + 2
    assert hosts.index(API) < 100


def test_running_out_of_descriptors_is_survived(cramped, origin, tcp_origin):
    tunnel, early = cramped.echo_tunnel(tcp_origin), cramped.dial()
    clients = use_up_descriptors(cramped)
    waiting = cramped.dial().send(request(origin.url()))
    assert echoes(tunnel, bytes(60_000))  # with no pipe to be had
    assert Reply(early.send(request(origin.url()))).status == 503
    for client in clients:
        client.close()
    assert Reply(waiting).status in (200, 503)
    wait_until(lambda: cramped.get(origin.url()).status == 200, "service to resume")


def test_a_policy_that_changed_during_a_shortage_takes_effect(cramped, tcp_origin):
    tunnel, clients = cramped.echo_tunnel(tcp_origin), use_up_descriptors(cramped)
    wait_until_noticed(cramped, lambda: cramped.config.write_text(limited(OTHER)))
    for client in clients:
        client.close()
    assert tunnel.read_until_cut() == b""
    assert cramped.connect(tcp_origin.authority()).refusal == (403, "host_not_allowed")


def test_a_log_that_was_rotated_during_a_shortage_is_reopened(cramped):
    clients, path = use_up_descriptors(cramped), cramped.log_path
    wait_until_noticed(cramped, lambda: path.rename(path.with_suffix(".1.jsonl")))
    for client in clients:
        client.close()
    wait_until(path.exists, "a new log")
