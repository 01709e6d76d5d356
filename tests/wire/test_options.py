"""The options that widen or narrow what an environment allows."""

from egressgate.files.host_list import BUILT_IN_PACKAGE_HOSTS
from tests.support import messages
from tests.support.decision_log import has
from tests.support.messages import Reply
from tests.support.origins import HELLO, HttpOrigin, require_address
from tests.support.policies import API, BLOCKED, OTHER, UNRESTRICTED, limited
from tests.support.proxy import echoes
from tests.support.tls import client_hello
from tests.support.waiting import wait_until

NOT_ALLOWED = 403, "host_not_allowed"
BANNED = "banned.example.net"
BUILT_IN = BUILT_IN_PACKAGE_HOSTS.read_text().split()[0]


def list_file(directory, *entries):
    path = directory / "hosts.txt"
    path.write_text("".join(f"{entry}\n" for entry in entries))
    return path


def assert_the_other_guards_hold(proxy, origin):
    """For a proxy that lets unlisted hosts through, and has BANNED on its blocklist."""
    dialled = origin.dialled()
    assert proxy.get(origin.url(BANNED)).refusal == (403, "blocklisted")
    assert proxy.get(origin.url(BLOCKED), {"Host": API}).refusal == (403, "host_mismatch")
    assert origin.dialled() == dialled
    for first_bytes, reason in [
        (client_hello(API), "host_mismatch"),
        (b"\x00\x01\x02\x03\x04\x05\x06\x07", "protocol_not_allowed"),
    ]:
        proxy.tunnel(origin.authority(BLOCKED)).send(first_bytes).read_until_cut()
        has(proxy.log.decisions()[-1], decision="deny", enforced=True, reason=reason)
    with HttpOrigin(address="127.0.0.2") as private:
        proxy.dns.answer("private.example.net", "127.0.0.2")
        assert proxy.get(private.url("private.example.net")).refusal == (403, "private_dest_ip")
        assert proxy.get(private.url("127.0.0.2")).refusal == (403, "private_dest_ip")
        assert private.dialled() == 0


def test_report_only_lets_unlisted_hosts_through_and_says_so(launch, origin, tcp_origin, tmp_path):
    proxy = launch(report_only=True, blocklist=list_file(tmp_path, BANNED))
    assert proxy.get(origin.url(BLOCKED)).body == HELLO
    proxy.echo_tunnel(tcp_origin, BLOCKED)
    assert proxy.get(origin.url(API)).body == HELLO
    request, tunnel, listed = proxy.log.decisions()
    for record in (request, tunnel):
        has(record, decision="deny", enforced=False, reason="host_not_allowed", host=BLOCKED)
    has(listed, decision="allow", reason="allowed_host")
    assert_the_other_guards_hold(proxy, origin)


def test_unrestricted_allows_any_name(launch, origin, tcp_origin, tmp_path):
    proxy = launch(UNRESTRICTED, blocklist=list_file(tmp_path, BANNED))
    assert proxy.get(origin.url(BLOCKED)).body == HELLO
    proxy.echo_tunnel(tcp_origin, BLOCKED)
    assert len(proxy.log.decisions(decision="allow", reason="unrestricted")) == 2
    assert_the_other_guards_hold(proxy, origin)


def test_allow_host_is_enough_without_a_file(launch, origin):
    proxy = launch(None, allow_host=[API, "*.example.org"])
    for host in (API, "www.example.org"):
        assert proxy.get(origin.url(host)).body == HELLO
    assert proxy.get(origin.url(OTHER)).refusal == NOT_ALLOWED


def test_allow_host_adds_to_a_file(launch, origin):
    proxy = launch(limited(API), allow_host=OTHER)
    assert [proxy.get(origin.url(host)).status for host in (API, OTHER, BLOCKED)] == [200, 200, 403]


def test_the_blocklist_wins_over_the_environment(launch, origin, tmp_path):
    proxy = launch(blocklist=list_file(tmp_path, API, "*.bad.cdn.example.com"))
    for host in (API, "a.bad.cdn.example.com"):
        assert proxy.get(origin.url(host)).refusal == (403, "blocklisted")
        assert proxy.connect(origin.authority(host)).refusal == (403, "blocklisted")
    assert proxy.lookups() == set()
    assert proxy.get(origin.url("good.cdn.example.com")).body == HELLO


def test_allow_package_managers_opens_the_built_in_list(launch, origin):
    proxy = launch(limited(allow_package_managers=True))
    assert proxy.get(origin.url(BUILT_IN)).body == HELLO  # the stub resolver says 127.0.0.1
    has(proxy.log.wait_for("decision", host=BUILT_IN), reason="package_manager")
    assert proxy.get(origin.url(f"www.{BUILT_IN}")).refusal == NOT_ALLOWED


def test_package_hosts_replaces_the_built_in_list(launch, origin, tmp_path):
    mirror = "mirror.example.com"
    proxy = launch(limited(allow_package_managers=True), package_hosts=list_file(tmp_path, mirror))
    assert proxy.get(origin.url(mirror)).body == HELLO
    has(proxy.log.wait_for("decision", host=mirror), reason="package_manager")
    assert proxy.get(origin.url(BUILT_IN)).refusal == NOT_ALLOWED


def test_neither_package_hosts_nor_allow_mcp_servers_opens_anything(launch, origin, tmp_path):
    proxy = launch(limited(allow_mcp_servers=True), package_hosts=list_file(tmp_path, API))
    for host in (API, "mcp.example.com", BUILT_IN):
        assert proxy.get(origin.url(host)).refusal == NOT_ALLOWED


def test_allow_client_lets_in_only_those_clients(launch, origin):
    require_address("127.0.0.3")
    proxy = launch(allow_client="127.0.0.2/32")
    for data in (messages.request(origin.url()), messages.connect(origin.authority())):
        assert Reply(proxy.dial("127.0.0.3").send(data)).refusal == (403, "client_not_allowed")
    assert len(proxy.log.decisions(client="127.0.0.3", reason="client_not_allowed")) == 2
    assert (proxy.lookups(), origin.dialled()) == (set(), 0)
    assert Reply(proxy.dial("127.0.0.2").send(messages.request(origin.url()))).body == HELLO
    has(proxy.log.wait_for("decision", decision="allow"), client="127.0.0.2")


def test_idle_timeout_cuts_a_quiet_tunnel_and_spares_a_busy_one(launch, tcp_origin):
    proxy = launch(idle_timeout=3)
    busy = proxy.echo_tunnel(tcp_origin, API)  # the older of the two
    quiet = proxy.echo_tunnel(tcp_origin, OTHER)
    wait_until(
        lambda: echoes(busy) and proxy.log.records("close", host=OTHER), "the quiet tunnel's end"
    )
    assert quiet.read_until_cut() == b""
    assert echoes(busy)


def test_options_can_come_from_variables(launch, origin, tmp_path):
    config = tmp_path / "environment.json"
    config.write_text(limited(API))
    variables = {
        "EGRESSGATE_CONFIG": config,
        "EGRESSGATE_ALLOW_HOST": OTHER,
        "EGRESSGATE_ALLOW_ADDRESS": "127.0.0.1/32",
        "EGRESSGATE_REPORT_ONLY": "false",
        "EGRESSGATE_LOG": "decisions.jsonl",
    }
    proxy = launch(None, env=variables, allow_address=None, log=None)
    assert [proxy.get(origin.url(host)).status for host in (API, OTHER, BLOCKED)] == [200, 200, 403]
    assert BLOCKED in proxy.log_path.read_text()


def test_a_flag_wins_over_its_variable(launch, origin):
    proxy = launch(None, env={"EGRESSGATE_ALLOW_HOST": OTHER}, allow_host=API)
    assert [proxy.get(origin.url(host)).status for host in (API, OTHER)] == [200, 403]


def test_the_proxy_ignores_the_proxy_variables_it_inherits(launch, origin, tcp_origin):
    elsewhere = f"http://127.0.0.1:{tcp_origin.port}"
    proxy = launch(env={"http_proxy": elsewhere, "https_proxy": elsewhere})
    assert proxy.get(origin.url()).body == HELLO
    assert tcp_origin.dialled() == 0
