import pytest

from egressgate.rules.environment import Networking
from egressgate.rules.policy import Policy

LISTED = Networking(allowed_hosts=("api.example.com", "*.cdn.example.com", "11.0.0.1", "10.0.0.1"))
UNRESTRICTED = Networking("unrestricted")


@pytest.mark.parametrize(
    ("target", "reason", "rule"),
    [
        ("API.Example.COM.", "allowed_host", "api.example.com"),
        ("http://api.example.com:8080/any", "allowed_host", "api.example.com"),
        ("a.b.cdn.example.com", "allowed_host", "*.cdn.example.com"),
        ("a_b.cdn.example.com", "allowed_host", "*.cdn.example.com"),
        ("11.0.0.1", "allowed_host", "11.0.0.1"),
        ("www.api.example.com", "host_not_allowed", None),
        ("cdn.example.com", "host_not_allowed", None),
        ("badcdn.example.com", "host_not_allowed", None),
        ("api.example.com.example.net", "host_not_allowed", None),
        ("11.0.0.10", "host_not_allowed", None),
        ("10.0.0.1", "private_dest_ip", "10.0.0.1"),
    ],
)
def test_limited(target, reason, rule):
    verdict = Policy(LISTED).decide(target)
    assert (verdict.reason, verdict.rule) == (reason, rule)
    assert bool(verdict) is verdict.allowed is (reason == "allowed_host")


@pytest.mark.parametrize(
    ("networking", "target", "reason"),
    [
        (Networking(), "crates.io", "host_not_allowed"),
        (Networking(allow_mcp_servers=True), "mcp.example.com", "host_not_allowed"),
        (Networking(allow_mcp_servers=True), "crates.io", "host_not_allowed"),
        (Networking(allow_package_managers=True), "crates.io", "package_manager"),
        (Networking(allow_package_managers=True), "www.crates.io", "host_not_allowed"),
        (UNRESTRICTED, "example.net", "unrestricted"),
        (UNRESTRICTED, "169.254.169.254", "private_dest_ip"),
        (UNRESTRICTED, "[::ffff:169.254.169.254]", "private_dest_ip"),
    ],
)
def test_types_and_switches(networking, target, reason):
    assert Policy(networking, package_hosts=("crates.io",)).decide(target).reason == reason


@pytest.mark.parametrize(
    "networking", [LISTED, UNRESTRICTED, Networking(allow_package_managers=True)]
)
def test_the_blocklist_beats_everything(networking):
    host = "api.example.com"
    policy = Policy(networking, None, (host,), blocklist=("*.example.com",), report_only=True)
    verdict = policy.judge(host)
    assert (verdict.reason, verdict.rule) == ("blocklisted", "*.example.com")
    assert not policy.lets_through(verdict)


@pytest.mark.parametrize("report_only", [False, True])
def test_report_only_lets_through_what_it_still_calls_denied(report_only):
    policy = Policy(LISTED, report_only=report_only)
    verdict = policy.judge("example.net")
    assert not verdict
    assert policy.lets_through(verdict) is policy.is_open is report_only
