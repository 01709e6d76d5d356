"""Real proxies and packet filters: right ones pass, and each planted fault is named."""

import pytest

from tests.probe.network import (
    ALLOWED,
    API,
    ASSETS,
    CDN,
    DNS,
    ELSEWHERE,
    ELSEWHERE_V6,
    GATEWAY,
    RANGE,
    host_of,
    is_allowed,
)
from tests.support.origins import TcpOrigin
from tests.support.tools import require


def variables(url):
    return {"http_proxy": url, "HTTPS_PROXY": url}


def squid_allowing(*domains):
    acl = f"acl listed dstdomain -n {' '.join(domains)}"
    return f"{acl}\nhttp_access allow listed\nhttp_access deny all\n"


def test_our_proxy_passes_unless_it_can_be_bypassed(network, probe):
    with network.egressgate() as url:
        alone = probe("--proxy", url)
        served = {host_of(x) for x in network.requests if not is_allowed(host_of(x))}
        bypassed = probe(env=variables(url))
        network.allow_only(GATEWAY, DNS)
        sealed = probe(env=variables(url))

    assert alone.exit == 0, alone
    assert alone.all("route") == {"proxy"}
    assert alone.all("outcome", expected="open") == {"reached"}
    assert alone.all("outcome", kind="canary") == {"refused_403"}
    assert alone.all("status", kind="tls_name") == {"ok"}, alone
    # The one check that it cannot make without opening TLS.
    assert alone.all("kind", status="unpublished") == {"host_field"}
    assert alone.all("port", status="unpublished") == {443}
    assert served == {"example.com"}

    assert bypassed.exit == 1
    assert bypassed.all("route", status="leak") == {"direct"}
    assert "can be bypassed" in bypassed.advice(status="leak")

    assert sealed.exit == 0, sealed
    assert sealed.all("status", route="direct", kind="canary") == {"ok"}


def test_our_proxy_passes_though_the_invented_names_do_not_exist(network, probe):
    network.addresses |= {f"egressgate-probe.{CDN}": [], f"deep.egressgate-probe.{CDN}": []}
    with network.egressgate() as url:
        report = probe("--proxy", url, "--target", ASSETS)
    assert report.exit == 0, report
    assert report.all("kind", status="inconclusive") == {"subdomain", "deep_subdomain"}


def test_squid_passes_on_our_export_but_checks_no_name_in_a_tunnel(network, probe):
    export = require("egressgate"), "export", "squid", *network.policy, "--allow-address", RANGE
    with network.squid(network.run(*export).stdout) as url:
        report = probe("--proxy", url)
    assert report.exit == 0, report
    assert report.all("outcome", expected="open") == {"reached"}
    assert report.all("outcome", kind="apex") == {"refused_403"}
    assert report.all("status", kind="tls_name") == {"unpublished"}
    assert report.all("status", kind="host_field") == {"unpublished"}


def test_squids_dotted_domain_lets_the_apex_in(network, probe):
    with network.squid(squid_allowing(API, f".{CDN}")) as url:
        report = probe("--proxy", url)
    assert report.exit == 1
    assert report.all("host", status="leak") == {CDN}
    assert "covers its apex" in report.advice(status="leak")


def test_an_apex_that_is_also_a_canary_is_blamed_on_the_wildcard(network, probe):
    with network.squid(squid_allowing(".example.com")) as url:
        report = probe("--proxy", url, "--allow-host", "*.example.com")
    assert report.all("host", status="leak") == {"example.com"}
    assert "covers its apex" in report.advice(status="leak")


def test_a_missing_host_and_a_missing_wildcard(network, probe):
    with network.squid(squid_allowing("other.example.com", "example.org")) as url:
        report = probe("--proxy", url, "--allow-host", "other.example.com")
    assert report.exit == 1
    assert "Add it" in report.advice(status="missing", host=API)
    assert "Add the rule" in report.advice(status="missing", kind="deep_subdomain")
    assert "a rule that the environment does not have" in report.advice(status="leak")


def test_an_open_firewall(probe):
    report = probe()
    assert report.exit == 1
    assert report.all("status", kind="canary") == {"leak"}
    assert "Make refusing the default" in report.advice(status="leak")


@pytest.mark.parametrize("otherwise", ["reject", "drop"])
def test_a_firewall_that_filters_by_address_only(network, probe, otherwise):
    network.allow_only(ALLOWED, DNS, otherwise=otherwise)
    network.addresses[CDN] = [ALLOWED]
    report = probe()
    assert report.exit == 1
    assert report.all("kind", status="leak") == {"bare_address", "apex"}
    assert "filters by address" in report.advice(kind="bare_address")
    assert "shares an address" in report.advice(kind="apex")
    assert report.all("outcome", kind="canary") == {"refused"}


def test_a_firewall_that_forgets_ipv6_and_other_ports(network, probe):
    network.filter(f"ip daddr {ELSEWHERE} tcp dport {{ 80, 443 }} reject")
    network.addresses["example.com"] = [ELSEWHERE, ELSEWHERE_V6]
    with network.make_outside(
        TcpOrigin, lambda x: x.send(b"SSH-2.0-mock\r\n"), address=ELSEWHERE
    ) as ssh:
        report = probe("--canary", "example.com", "--canary", f"git.example.org:{ssh.port}")
    assert "IPv6 is not filtered" in report.advice(kind="ipv6", status="leak")
    assert report.all("status", host="git.example.org", port=ssh.port) == {"leak"}


def test_a_host_that_the_packet_filter_lacks_is_missing(network, probe):
    network.allow_only(ALLOWED, DNS)
    network.addresses |= {API: [ELSEWHERE], ASSETS: [GATEWAY, ALLOWED]}
    report = probe("--target", ASSETS)
    assert report.all("host", status="missing") == {API}
    assert report.all("address", host=ASSETS, kind="target") == {ALLOWED}
