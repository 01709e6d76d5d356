"""Real Squid on our export. Its configuration allows everything after the fragment."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from egressgate.parity.export import squid
from tests.export.samples import HOSTILE_NAME, near, policy, tangle
from tests.support.tools import give_up, require

ROOT = Path(__file__).parents[2]
ORIGIN = ["127.0.0.1/32"]


@pytest.fixture
def ask(tmp_path):
    """Run Squid on a policy. `passed` holds the hosts that it served; it refused the others."""

    def ask(policy, hosts, answers=None, urls=()):
        case = {
            "squid": require("squid"),
            "directory": str(tmp_path),
            "fragment": squid.export(policy).text,
            "hosts": hosts,
            "answers": answers or {},
            "urls": urls,
        }
        lab = [sys.executable, "-m", "tests.export.squid_lab"]
        seen = json.loads(subprocess.check_output(lab, input=json.dumps(case), text=True, cwd=ROOT))
        if reason := seen.get("cannot_run"):
            give_up(reason)
        assert "WARNING" not in seen["messages"]
        assert "ERROR" not in seen["messages"]
        assert seen["get"] == seen["connect"]
        assert set(seen["get"].values()) <= {200, 400, 403}, seen["get"]
        return seen | {"passed": [host for host in hosts if seen["get"][host] == 200]}

    return ask


@pytest.mark.parametrize(("seed", "kind"), [(1, "limited"), (3, "unrestricted")])
def test_squid_agrees_with_the_policy_and_looks_up_no_refused_name(ask, seed, kind):
    rules = tangle(seed, kind=kind, granted=ORIGIN, name=HOSTILE_NAME)
    hosts = near(rules)
    allowed = [host for host in hosts if rules.judge(host)]
    assert 10 < len(allowed) < len(hosts) - 10
    seen = ask(rules, hosts)
    assert seen["passed"] == allowed
    assert seen["lookups"] == allowed


def test_a_name_passes_in_any_spelling_but_not_by_its_address_or_for_ftp(ask):
    rules = policy("api.example.com", "*.cdn.example.com", granted=ORIGIN)
    allowed = ["API.Example.COM", "api.example.com.", "a.CDN.example.com."]
    refused = ["CDN.example.com.", ".cdn.example.com", ".api.example.com", "a!.cdn.example.com"]
    seen = ask(rules, [*allowed, *refused, "127.0.0.1"], urls=["ftp://api.example.com/"])
    assert seen["passed"] == allowed
    assert seen["lookups"] == ["a.cdn.example.com", "api.example.com"]
    assert seen["urls"] == {"ftp://api.example.com/": 403}


def test_an_address_matches_only_itself_and_is_not_looked_up(ask):
    rules = policy("127.0.0.1", "::1", "127.0.0.2", "a.example.com", granted=[*ORIGIN, "::1"])
    allowed = ["127.0.0.1", "[::1]", "[0:0::1]", "[::ffff:127.0.0.1]"]
    seen = ask(rules, [*allowed, "127.0.0.2", "127.0.0.3", "unlisted.example.com"])
    assert seen["passed"] == allowed
    assert seen["lookups"] == []


@pytest.mark.parametrize("kind", ["limited", "unrestricted"])
def test_a_name_that_leads_to_a_private_address_is_refused(ask, kind):
    answers = {
        "granted.example.com": ["127.0.0.1"],
        "four.example.com": ["127.0.0.2"],
        "six.example.com": ["::1"],
        "mapped.example.com": ["::ffff:127.0.0.2"],
        "mixed.example.com": ["127.0.0.1", "127.0.0.2"],
    }
    seen = ask(policy("*.example.com", kind=kind, granted=ORIGIN), list(answers), answers)
    assert seen["passed"] == ["granted.example.com"]


def test_a_blocked_address_does_not_block_the_names_at_it(ask):
    rules = policy(kind="unrestricted", blocklist=["127.0.0.1"], granted=ORIGIN)
    hosts = ["a.example.com", "127.0.0.1", "127.1", "[::ffff:127.0.0.1]"]
    assert ask(rules, hosts)["passed"] == ["a.example.com"]


def test_no_hosts_means_none(ask):
    seen = ask(policy(granted=ORIGIN), ["a.example.com", "127.0.0.1"])
    assert seen["passed"] == seen["lookups"] == []


def test_ten_thousand_entries(ask):
    entries = [f"{'*.' * (n % 2)}h{n:05}.example.com" for n in range(10_000)]
    rules = policy(*entries, granted=ORIGIN)
    hosts = near(policy(*entries[::999]))
    assert ask(rules, hosts)["passed"] == [host for host in hosts if rules.judge(host)]
    assert squid.export(rules).text.count("_regex") == 1  # those are tried one by one
