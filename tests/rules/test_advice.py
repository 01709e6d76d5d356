from ipaddress import ip_network

import pytest

from egressgate.rules.address import AddressRules
from egressgate.rules.advice import entry_warning, near_miss, remedy
from egressgate.rules.environment import Networking
from egressgate.rules.pattern import parse_pattern
from egressgate.rules.policy import Policy


def policy_of(*hosts, packages=False, **options):
    networking = Networking(allowed_hosts=hosts, allow_package_managers=packages)
    return Policy(networking, package_hosts=("crates.io",), **options)


@pytest.mark.parametrize(
    "entry",
    ["*.com", "*.co.uk", "*.github.io", "*.amazonaws.com", "*.compute.amazonaws.com", "*.公司.cn"],
)
def test_a_wildcard_over_strangers_draws_a_warning(entry):
    assert "anyone can get a name" in entry_warning(parse_pattern(entry), AddressRules())


@pytest.mark.parametrize(
    "entry", ["*.example.com", "*.example.github.io", "github.io", "*.corp", "*.xn--9.example.com"]
)
def test_an_ordinary_entry_draws_none(entry):
    assert entry_warning(entry, AddressRules()) is None


@pytest.mark.parametrize("entry", ["localhost", "*.localhost", "127.0.0.2"])
def test_a_private_entry_draws_a_warning_until_it_is_granted(entry):
    assert "--allow-address" in entry_warning(entry, AddressRules())
    assert entry_warning(entry, AddressRules((ip_network("127.0.0.0/8"),))) is None


@pytest.mark.parametrize(
    ("policy", "target", "hint"),
    [
        (policy_of("*.example.com"), "example.com", "covers subdomains only"),
        (policy_of("example.com"), "a.b.example.com", '"*.example.com" would cover'),
        (policy_of("www.example.com"), "example.com", '"www.example.com" is listed'),
        (policy_of(), "crates.io", "`allow_package_managers: true`"),
        (policy_of(packages=True), "ports.ubuntu.com", "Ubuntu on Arm"),
        (policy_of(packages=True), "debian.example.com", "only Ubuntu's are listed"),
        (policy_of(packages=True), "www.crates.io", "has crates.io, but not"),
        (policy_of("example.com"), "11.0.0.1", "matches only itself"),
    ],
)
def test_near_misses(policy, target, hint):
    assert hint in near_miss(policy, policy.decide(target))


@pytest.mark.parametrize("target", ["example.com", "example.net", "golang.org", "crates.com"])
def test_no_near_miss(target):
    policy = policy_of("example.com", "com")
    assert near_miss(policy, policy.decide(target)) is None


def test_a_remedy_has_every_step_that_is_needed():
    policy = policy_of("example.com", "10.0.0.1", blocklist=("bad.example.com",))

    def fix(target):
        return remedy(policy, policy.decide(target))

    assert fix("example.com") is None
    assert fix("example.net").endswith('- "example.net"')
    assert fix("10.0.0.1").endswith("--allow-address 10.0.0.1")
    assert fix("10.0.0.2").endswith(
        '10.0.0.2, and add this line under allowed_hosts:  - "10.0.0.2"'
    )
    assert "allowed_hosts" not in fix("bad.example.com")
