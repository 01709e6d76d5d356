"""The settings file, held to what sandbox-runtime's schema and matcher do."""

import json

import pytest

from egressgate.parity.export import sandbox_runtime
from egressgate.rules.pattern import PatternSet
from tests.export.samples import near, policy, tangle


def settings(policy):
    return json.loads(sandbox_runtime.export(policy).text)


def test_the_whole_file():
    blocklist = ["ads.example.org", "old.example.com", "*.net"]
    written = settings(policy("*.example.org", "old.example.com", "2600::1", blocklist=blocklist))
    assert "10.0.0.0/8" in written["network"].pop("deniedResolvedAddresses")
    assert written == {
        "network": {
            "allowedDomains": ["*.example.org", "[2600::1]"],
            "deniedDomains": ["ads.example.org"],
            "strictAllowlist": True,
        },
        "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []},
    }


@pytest.mark.parametrize("seed", range(10))
def test_it_opens_just_what_the_policy_does(seed):
    rules = tangle(seed)
    network = settings(rules)["network"]
    allowed, denied = PatternSet(network["allowedDomains"]), PatternSet(network["deniedDomains"])
    for host in near(rules):
        assert bool(allowed.match(host) and not denied.match(host)) == rules.judge(host).allowed


def test_what_its_schema_rejects_is_left_out():
    rules = policy("*.com", "intranet", "a.example.com")
    assert settings(rules)["network"]["allowedDomains"] == ["a.example.com"]
    assert sandbox_runtime.export(rules).notes[0].startswith("Left out *.com, intranet: ")


def test_a_private_entry_needs_a_grant_since_listing_it_would_be_one():
    hosts = "10.0.0.5", "localhost", "*.app.localhost"
    assert settings(policy(*hosts))["network"]["allowedDomains"] == []
    network = settings(policy(*hosts, granted=["10.0.0.0/8"]))["network"]
    assert network["allowedDomains"] == ["10.0.0.5"]
    assert "10.0.0.0/8" not in network["deniedResolvedAddresses"]
