"""`serve --transparent` behind the example's rules: guest -- gateway -- internet, in namespaces."""

import socket
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.probe.network import ALLOWED, API, ELSEWHERE, ELSEWHERE_V6, RANGE, SANDBOX, host_of
from tests.run.conftest import host, shared_host  # noqa: F401
from tests.support.decision_log import DecisionLog
from tests.support.origins import TcpOrigin
from tests.support.policies import BLOCKED
from tests.support.process import Process
from tests.support.tools import require
from tests.support.waiting import wait_until

RULES = Path(__file__).parents[2] / "deploy/nftables/gateway.nft"
GUESTS = "192.0.2.2", "2001:db8:1::2"
ANYWHERE = ELSEWHERE, f"[{ELSEWHERE_V6}]"
CANNOT_CONNECT, TLS_FAILED = "exit 7", "exit 35"

SET_UP = f"""
ip netns add guest
ip link add sandbox0 type veth peer name eth0 netns guest
ip address add 192.0.2.1/24 dev sandbox0
ip address add 2001:db8:1::1/64 dev sandbox0 nodad
ip address add fe80::1/64 dev sandbox0 nodad
ip link set sandbox0 up
ip -netns guest address add {GUESTS[0]}/24 dev eth0
ip -netns guest address add {GUESTS[1]}/64 dev eth0 nodad
ip -netns guest link set eth0 up
ip -netns guest route add default via 192.0.2.1
ip -netns guest route add default via 2001:db8:1::1
ip -netns internet route add 192.0.2.0/24 via {SANDBOX}
ip -netns internet route add 2001:db8:1::/64 via 2001:db8::1
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
"""


class Gateway:
    def __init__(self, network, folder):
        self.network, self.folder = network, folder
        self.log = DecisionLog((folder / "log").read_bytes)

    @contextmanager
    def serving(self, *options):
        network = self.network
        command = [*network.in_sandbox, require("egressgate"), "serve", *network.policy, *options]
        command += ["--transparent=[::]:3129", "--allow-address", RANGE]
        command += [f"--allow-client={x}" for x in (*GUESTS, "127.0.0.1")]
        command += ["--log", self.folder / "log", "--upstream-ca", network.ca.path]
        process = Process(list(map(str, command)), network.variables, self.folder)
        try:
            wait_until(lambda: "listening" in process.output or not process.running, "a start", 60)
            assert process.running, process.output
            yield
        finally:
            process.stop()
        assert "Traceback" not in process.output
        self.log.verify()

    def curl(self, url, *options, at=None, place="guest"):
        """The status. `at` is the address that the client dials, whatever the name."""
        enter = ["nsenter", f"--net=/run/netns/{place}"] if place else []
        dial = ["--connect-to", f"::{at}:"] if at else []
        quiet = "-s", "-m20", "-o/dev/null", "-w%{http_code}"
        done = self.network.run(*enter, "curl", *quiet, *dial, *options, url)
        return f"exit {done.returncode}" if done.returncode else int(done.stdout)


@pytest.fixture
def gateway(host, tmp_path):  # noqa: F811
    host.shell(SET_UP)
    gateway = Gateway(host, tmp_path)
    try:
        assert gateway.curl(f"http://{BLOCKED}/", at=ELSEWHERE) == 200  # open until now
        host.start_afresh()
        host.shell(f"nft -f '{RULES}'; nft -f '{RULES}'")
        yield gateway
    finally:
        host.shell("ip link delete sandbox0; ip netns delete guest")
        host.shell("ip -netns internet route delete 192.0.2.0/24")
        host.shell("ip -netns internet route delete 2001:db8:1::/64")


@pytest.mark.parametrize("inspect", [False, True])
def test_the_name_is_judged_and_dialled(gateway, inspect):
    network, curl, ca = gateway.network, gateway.curl, gateway.folder / "ca"
    trust = "--cacert", ca / "egressgate-ca-cert.pem" if inspect else network.ca.path
    refused_tls = 403 if inspect else TLS_FAILED
    with gateway.serving(*["--inspect", "--ca-dir", ca] * inspect):
        for address in ANYWHERE:
            assert curl(f"http://{API}/", at=address) == 200
            assert curl(f"https://{API}/", *trust, at=address) == 200
            assert curl(f"http://{BLOCKED}/", at=address) == 403
            assert curl(f"https://{BLOCKED}/", *trust, at=address) == refused_tls
            assert curl(f"http://{address}/") == 403
            assert curl(f"https://{address}/", *trust) == refused_tls
            if inspect:
                assert curl(f"https://{API}/", *trust, f"-HHost: {BLOCKED}", at=address) == 403
    assert {host_of(x) for x in network.requests} == set(network.lookups) == {API}
    assert {x["address"] for x in gateway.log.records("close")} == {ALLOWED}
    for client, address in zip(GUESTS, (ELSEWHERE, ELSEWHERE_V6), strict=True):
        denied = gateway.log.decisions(client=client, reason="host_not_allowed")
        assert [(x["kind"], x["host"], x["port"]) for x in denied] == [
            (kind, name, port)
            for name in (BLOCKED, address)
            for kind, port in (("http", 80), ("tls", 443))
        ]


def test_nothing_else_passes(gateway):
    network, curl = gateway.network, gateway.curl
    with (
        network.make_outside(TcpOrigin, address="0.0.0.0", port=8080) as beyond,
        network.make_here(lambda: TcpOrigin(address="0.0.0.0", port=8080)) as own,
        gateway.serving(),
    ):
        for target in (f"{ALLOWED}:8080", "192.0.2.1:8080", "192.0.2.1:3129"):
            assert curl(f"http://{target}/") == CANNOT_CONNECT
        assert curl(f"http://{SANDBOX}:3129/", place="internet") == CANNOT_CONNECT
        assert beyond.dialled() == own.dialled() == 0

        # With no redirection, only `Host` tells where to go. A health check is not logged.
        with network.make_here(lambda: socket.create_connection(("127.0.0.1", 3129))):
            pass
        assert curl("http://127.0.0.1:3129/", f"-HHost: {API}", place=None) == 200
    assert [(x["host"], x["port"]) for x in gateway.log.decisions()] == [(API, 80)]
    for address in ANYWHERE:
        assert curl(f"https://{API}/", at=address) == CANNOT_CONNECT  # the proxy is down
