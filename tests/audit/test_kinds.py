"""Lookups, other protocols, credentials, and the web tools' own records."""

import json
import random
from collections import Counter
from datetime import timedelta

import pytest
from click.testing import CliRunner

from egressgate.audit.report import Selection, make_report
from egressgate.audit.timeline import Timeline
from egressgate.audit.traffic import Part, Traffic
from egressgate.cli.main import main
from egressgate.log.reader import Damage, LogParser
from tests.audit.logs import HOSTILE, START, Log, by_host
from tests.support.policies import API, BLOCKED, OTHER

DNS = {"kind": "dns", "port": None}
ANSWERED = {"decision": "allow", "reason": "allowed_host", **DNS}


@pytest.fixture
def run(tmp_path):
    def run(command, log, *arguments):
        (path := tmp_path / "decisions.jsonl").write_bytes(bytes(log))
        done = CliRunner().invoke(main, [command, str(path), *arguments], catch_exceptions=False)
        assert (done.exit_code, done.stderr) == (0, "")
        return json.loads(done.stdout) if "--format=json" in arguments else done.stdout

    return run


def entries(log):
    return LogParser("log", Damage()).feed(bytes(log))


def test_a_lookup_is_an_attempt_only_if_no_connection_followed(run):
    log = Log().deny(API, **ANSWERED).deny(API, **ANSWERED).allow(API).deny(BLOCKED, **DNS)
    log.deny(OTHER, **DNS).allow(OTHER)  # the policy changed in between
    assert by_host(run("audit", log, "--format=json"), "allowed", "denied", "lookups") == {
        API: (1, 0, 2),
        BLOCKED: (0, 1, 1),
        OTHER: (1, 1, 1),
    }
    assert run("audit", log).count("lookup only") == 1
    assert "1 attempt, 1 refused, only looked up" in run("suggest", log)


@pytest.mark.parametrize("seed", range(10))
def test_every_name_shows_and_the_timeline_agrees(seed):
    pick, log, tried = random.Random(seed), Log(), Counter()
    for _ in range(60):
        host, sandbox = f"n{pick.randrange(20)}.example.com", pick.choice("ab")
        kind = pick.choice(["dns", "dns", "tls"])
        log.deny(host, kind=kind, sandbox=sandbox, second=pick.randrange(10 ** pick.randrange(6)))
        tried[host, sandbox, kind] += 1
    expected = Counter()
    for host, sandbox in {key[:2] for key in tried}:
        expected[host] += tried[host, sandbox, "tls"] or tried[host, sandbox, "dns"]

    timeline = Timeline(lambda _: True)
    traffic = Traffic(on_attempts=timeline.add)
    for entry in entries(log):
        traffic.add([entry])
    report = make_report(traffic, Selection(), "host", None)
    timeline.add_lookups(report.tallies)
    assert {row.name: row.denied for row in report.hosts} == expected
    assert sum(counts.total() for _, counts in timeline.steps()) == expected.total()


def test_other_protocols_are_named_and_no_list_opens_them(run):
    log = Log().deny(API, "protocol_not_allowed", kind="tcp", port=22).deny(OTHER, kind="udp")
    assert "443/udp" in run("audit", log)
    replayed = run("audit", log, "--format=json", "--allow-host", API, "--allow-host", OTHER)
    assert replayed["replay"] == {"changes": [], "denied": 2, "unknown": 0}
    suggested = run("suggest", log)
    assert "allowed_hosts: []" in suggested
    assert f"needs --allow-tcp {API}:22" in suggested
    assert "UDP" in suggested


def with_credentials():
    log = Log().deny(API, "allowed_host", decision="allow", sandbox="job")
    tunnel = log.last_id
    log.allow(API, parent=tunnel, credentials=["IN_HEAD"], second=5)
    log.allow(API, parent=tunnel, second=5).records[-1]["credentials"] = ["IN_BODY"]
    log.allow(OTHER, credentials=[HOSTILE], second=5).deny(BLOCKED, credentials=["NO"], second=5)
    return log.add("close", 6, id=tunnel, host=API)


def test_credentials_are_shown_with_their_host(run):
    log = with_credentials()
    assert by_host(run("audit", log, "--format=json"), "allowed", "credentials") == {
        API: (1, ["IN_BODY", "IN_HEAD"]),
        OTHER: (1, [HOSTILE]),
        BLOCKED: (0, []),
    }
    for command in "audit", "suggest":
        assert "IN_BODY, IN_HEAD" in (text := run(command, log))
        assert "\x1b" not in text


@pytest.mark.parametrize("how", ["in parts", "since"])
def test_credentials_reach_a_tunnel_that_opened_earlier(how):
    first, *rest = entries(with_credentials())
    traffic = Traffic(since=START + timedelta(seconds=1) if how == "since" else None)
    traffic.add([first])
    if how == "since":
        traffic.add(rest)
    else:
        (part := Part()).add(rest)
        traffic.take_in(part)
    report = make_report(traffic, Selection(sandboxes=("job",)), "host", None)
    assert report.total.credentials == ["IN_BODY", "IN_HEAD"]


def test_the_web_tools_records_follow_the_web_tools_rules(run, tmp_path):
    refused = {"reason": "url_not_allowed", "via": "web_fetch"}
    log = Log().allow("crates.io", via="web_fetch").deny(API, **refused, detail="host_not_allowed")
    log.deny(OTHER, **refused, detail="blocked_domain")
    block = {"allowed_hosts": [API, OTHER], "allow_package_managers": True, "type": "limited"}
    config = {"type": "cloud", "networking": block, "packages": {"cargo": ["serde"]}}
    (path := tmp_path / "environment.json").write_text(json.dumps({"config": config}))
    changes = run("audit", log, "--format=json", f"-c{path}")["replay"]["changes"]
    assert [(x["host"], x["now"]) for x in changes] == [("crates.io", "deny"), (API, "allow")]
    suggested = run("suggest", log, "--format=json", f"-c{path}")
    assert suggested["networking"]["allowed_hosts"] == [API, "crates.io"]
    assert suggested["offers"] == []
