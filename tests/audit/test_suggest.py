"""A suggestion is valid, admits the traffic, and admits no more."""

import json
import random

import pytest
import yaml

from tests.audit.logs import FORMAT_1, HOSTILE, Log
from tests.support.origins import HELLO
from tests.support.policies import API, BLOCKED, OTHER, environment, limited


@pytest.fixture
def suggest(cli):
    return lambda *more, **how: json.loads(cli("suggest", "--format=json", *more, **how).stdout)


def tried(*hosts):
    log = Log()
    for host in hosts:
        log.report(host)
    return log


def test_learn_then_enforce(launch, cli, audit, origin, tcp_origin):
    learner = launch(limited(), report_only=True)
    assert learner.get(origin.url(API)).body == HELLO
    learner.echo_tunnel(tcp_origin, OTHER).close()
    learner.verify()
    assert audit(learner.log_path)["total"]["would_deny"] == 2

    enforcer = launch(cli("suggest", learner.log_path).stdout)
    assert enforcer.get(origin.url(API)).body == HELLO
    enforcer.echo_tunnel(tcp_origin, OTHER).close()
    for host in BLOCKED, f"www.{API}":
        assert enforcer.get(origin.url(host)).refusal == (403, "host_not_allowed")


@pytest.mark.parametrize("size", [0, 300])
def test_the_output_passes_check_and_admits_the_traffic(cli, audit, tmp_path, size):
    pick = random.Random(size)
    labels = ["a", "no", "null", "1e3", "0x", "-", "_", "xn--bcher-kva", "xn--0", "x" * 63]
    hosts = {
        ".".join(pick.choices(labels, k=pick.randint(1, 3))) + ".example.com" for _ in range(size)
    }
    hosts |= {"true", "null", "192.88.98.1", "2001:db7::1"} if size else set()
    log = tried(*sorted(hosts))
    text = cli("suggest", log=log).stdout
    assert sorted(yaml.safe_load(text)["networking"]["allowed_hosts"]) == sorted(hosts)
    (tmp_path / "new.yaml").write_text(text)
    cli("check", "new.yaml")
    assert audit("-c", "new.yaml", log=log)["replay"]["denied"] == 0


def test_what_is_never_suggested(cli, tmp_path):
    (tmp_path / "blocklist").write_text("later.example.com\n")
    log = tried(API, API.upper(), "10.0.0.1", "localhost", "later.example.com", "*.com", HOSTILE)
    log.policy(blocklist=["*.example.org"]).report("a.example.org")
    log.report("Front.example.com").deny("front.example.com", "host_mismatch")
    log.deny(BLOCKED, "blocklisted").deny("inner.example.com", "private_dest_ip")
    log.deny(OTHER, "client_not_allowed").deny(None, "invalid_request")
    text = cli("suggest", "--blocklist", "blocklist", log=log).stdout
    assert yaml.safe_load(text) == {"networking": {"type": "limited", "allowed_hosts": [API]}}
    assert "# 2 attempts" in text
    assert len(text.partition("# Left out:\n")[2].splitlines()) == 10
    assert text.replace("\n", "").isprintable()


def test_wider_rules_are_only_offered_and_never_over_shared_names(suggest, tmp_path):
    (tmp_path / "packages").write_text("*.packages.example.org\nunused.example.org\n")
    shared = "co.uk", "github.io", "s3.amazonaws.com", "amazonaws.com", "fastly.net", "xn--p1ai"
    hosts = [f"{x}.{parent}" for x in "abc" for parent in ("cdn.example.com", *shared)]
    hosts.append("a.packages.example.org")
    result = suggest("--package-hosts", "packages", log=tried(*hosts))
    assert sorted(result["networking"].pop("allowed_hosts")) == sorted(hosts)
    assert result["networking"] == {"type": "limited"}
    wildcard, packages = result["offers"]
    assert wildcard["line"] == '- "*.cdn.example.com"'
    assert "every other name below cdn.example.com" in wildcard["also_opens"]
    assert packages["replaces"] == ["a.packages.example.org"]
    assert "unused.example.org" in packages["also_opens"]


@pytest.mark.parametrize(
    "current",
    [
        {
            "type": "limited",
            "allowed_hosts": ["*.cdn.example.com", API, "z.example.org"],
            "allow_mcp_servers": True,
        },
        {"type": "unrestricted"},
    ],
)
def test_a_diff_leads_from_the_file_to_the_suggestion(cli, suggest, tmp_path, current):
    (tmp_path / "now.yaml").write_text(environment(current))
    diff = cli("suggest", FORMAT_1, "-c", "now.yaml").stdout.splitlines()[3:]

    def side(marks):
        return yaml.safe_load("\n".join(x[1:] for x in diff if x.startswith(marks)))["networking"]

    before, after = side((" ", "-")), side((" ", "+"))
    assert after == suggest(FORMAT_1, "-c", "now.yaml")["networking"]
    assert after.get("allow_mcp_servers") == current.get("allow_mcp_servers")
    assert set(before.get("allowed_hosts", ())) == set(current.get("allowed_hosts", ()))
    assert before.keys() == current.keys()


def test_no_change(cli, tmp_path):
    (tmp_path / "now.yaml").write_text(limited(API))
    assert cli("suggest", "-c", "now.yaml", log=tried(API)).stdout == "# No change.\n"


def test_a_suggestion_too_large_to_load_is_refused(cli):
    log, padding = Log(), ".".join(["a" * 6] * 33)
    for n in range(33_000):
        log.deny(f"n{n}.{padding}.example.com")
    assert "more than a policy file holds" in cli("suggest", log=log, status=2).stderr
