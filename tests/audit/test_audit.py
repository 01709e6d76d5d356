"""What `audit` counts, selects and points out."""

import hashlib
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.audit.logs import FORMAT_1, START, Log, at, by_host
from tests.support.policies import API, BLOCKED, OTHER, limited
from tests.support.tools import require


@pytest.fixture
def log():
    log = Log().policy(API, "*.cdn.example.com", "old.example.com")
    log.allow(API, 10, 100, second=1, sandbox="job-1").allow(API, 1, 2, second=9, port=8443)
    log.allow(
        "a.cdn.example.com", 5, 50, second=2, lasts=6, rule="*.cdn.example.com", sandbox="job-2"
    )
    return log.report(OTHER, up=7, second=3).deny(BLOCKED, second=4, sandbox="job-1")


def test_a_row_is_a_host_and_refused_ones_come_first(audit, log):
    report = audit(log=log)
    assert list(by_host(report, "allowed", "denied", "would_deny").items()) == [
        (BLOCKED, (0, 1, 0)),
        (OTHER, (0, 0, 1)),
        (API, (2, 0, 0)),
        ("a.cdn.example.com", (1, 0, 0)),
    ]
    assert report["hosts"][2] == {
        "host": API,
        "allowed": 2,
        "denied": 0,
        "would_deny": 0,
        "unknown": 0,
        "reasons": ["allowed_host"],
        "rules": [API],
        "ports": [443, 8443],
        "bytes_up": 11,
        "bytes_down": 102,
        "first_seen": at(1),
        "last_seen": at(9),
        "sandboxes": ["192.0.2.1", "job-1"],
        "via": ["sandbox"],
        "refused_via": [],
        "kinds": [],
        "udp_ports": [],
        "lookups": 0,
        "credentials": [],
    }


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--denied", {BLOCKED: (0, 0), OTHER: (0, 7)}),
        (
            f"--host *.cdn.example.com --host {API.upper()}",
            {API: (2, 11), "a.cdn.example.com": (1, 5)},
        ),
        ("--sandbox job-1", {BLOCKED: (0, 0), API: (1, 10)}),
        ("--since 2027-01-02T10:00:03 --until 2027-01-02T19:00:04+09:00", {OTHER: (0, 7)}),
        ("--since 2027-01-02T10:00:05 --sandbox job-2", {"a.cdn.example.com": (0, 5)}),
    ],
)
def test_filters(audit, log, options, expected):
    assert by_host(audit(*options.split(), log=log), "allowed", "bytes_up") == expected


def test_a_time_ago(audit):
    now = (datetime.now(UTC) - START).total_seconds()
    log = Log().deny(API, second=now - 3 * 3600).deny(OTHER, second=now - 3600)
    assert list(by_host(audit("--since=2h", log=log))) == [OTHER]


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("sandbox", {"job-1": 10, "job-2": 5, "192.0.2.1": 8}),
        ("rule", {API: 11, "*.cdn.example.com": 5, "(host_not_allowed)": 7}),
        ("domain", {"example.com": 23, "example.net": 0}),
    ],
)
def test_regrouping(audit, log, by, expected):
    assert {x[by]: x["bytes_up"] for x in audit("--by", by, log=log)["groups"]} == expected


def test_the_gate_for_ci(cli, log):
    assert (
        "1 let through"
        in cli("audit", "--fail-on-denied", "--host", OTHER, log=log, status=1).stdout
    )
    assert "0 denied" in cli("audit", "--fail-on-denied", "--host", API, log=log).stdout


def test_a_replay_shows_the_verdicts_that_would_change(audit, log, tmp_path):
    (tmp_path / "new.yaml").write_text(limited(API, OTHER, "*.example.org", "10.0.0.1"))
    log.deny("a.example.org", "host_mismatch").deny("b.example.org", "blocklisted").deny("10.0.0.1")
    replay = audit("-c", "new.yaml", "--fail-on-denied", log=log, status=1)["replay"]
    changes = [(x["host"], x["attempts"], x["now"]) for x in replay["changes"]]
    assert changes == [("a.cdn.example.com", 1, "deny"), (OTHER, 1, "allow")]
    assert replay["denied"] == 5
    assert (
        audit("-c", "new.yaml", "--fail-on-denied", "--host", OTHER, log=log)["replay"]["denied"]
        == 0
    )


def test_findings_come_with_evidence(audit, log):
    log.allow(API, 50 << 20, 1000).deny("front.example.com", "host_mismatch", second=20)
    log.deny("inner.example.com", "private_dest_ip", address="10.0.0.1").deny("192.88.98.1")
    for n in range(12):
        log.deny(f"{hashlib.sha256(bytes(n)).hexdigest()[:30]}.example.org")
        log.deny(f"downloads-{n}.example.net")
    found = {(x["kind"], x["subject"]): x["evidence"] for x in audit(log=log)["findings"]}
    expected = {
        ("host_mismatch", "front.example.com"): f"5be01c7a-7 at {at(20)}",
        ("private_address", "inner.example.com"): "resolving to 10.0.0.1",
        ("random_subdomains", "example.org"): "12 names (0 looked up)",
        ("large_upload", API): "50.0 MiB up",
        ("bare_address", "192.88.98.1"): "1 refused",
        ("unused_rule", "old.example.com"): "admitted no attempt",
    }
    assert list(found) == list(expected)
    assert all(words in found[key] for key, words in expected.items()), found


def test_a_rule_that_another_sandbox_used_is_not_called_unused(audit, log):
    assert audit("--sandbox", "job-2", log=log)["findings"] == []


def test_format_1_is_read_for_ever(audit):
    report = audit(FORMAT_1)
    assert by_host(report, "allowed", "denied", "would_deny") == {
        API: (4, 1, 0),
        "a.cdn.example.com": (1, 0, 0),
        "gone.cdn.example.com": (1, 0, 0),
        "open.example.com": (1, 0, 0),
        "packages.example.com": (1, 0, 0),
        "learned.example.com": (0, 0, 1),
        "unlisted.example.com": (0, 2, 0),
        "banned.example.com": (0, 1, 0),
        "front.example.com": (0, 1, 0),
        "inner.cdn.example.com": (0, 1, 0),
        "(no host)": (0, 1, 0),
    }
    assert (report["total"]["bytes_up"], report["total"]["bytes_down"]) == (379, 449)
    assert {name: x for name, x in report["log"].items() if x} == {"records": 32}
    assert f"inside a tunnel to {API}" in report["findings"][0]["evidence"]


@pytest.mark.parametrize("command", ["audit", "suggest"])
def test_mitmproxy_is_not_imported(cli, command):
    said = cli(command, FORMAT_1, PYTHONPROFILEIMPORTTIME="1").stderr
    imported = {line.rpartition("|")[2].strip() for line in said.splitlines()}
    assert "egressgate.audit.traffic" in imported
    assert not imported & {"mitmproxy", "asyncio", "jinja2"}


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")
def test_a_tiny_benchmark():
    require("jq")
    command = [sys.executable, "-m", "bench.audit", "--records=300", "--rounds=1", "--processes=2"]
    table = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    assert "json.loads" in table
    assert "Peak memory" in table
