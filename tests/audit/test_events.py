"""`audit --events`. It is run in this process, since most of a command's time is its start."""

import csv
import gzip
import io
import json
import random
from pathlib import Path

import pytest
from click.testing import CliRunner

from egressgate.cli.main import main
from tests.audit.logs import HOSTILE, Log, by_host
from tests.support import events as e
from tests.support.policies import API, BLOCKED, OTHER

MCP = "mcp.example.com"
A, B, X = (f"https://{host}/secret" for host in (API, OTHER, BLOCKED))
AGENT = e.agent(servers={"docs": f"https://{MCP}/secret"})
SESSION = [
    *e.updated(AGENT),
    *e.said(f"Read {A} and {X}"),
    *e.fetched(A),
    *e.failed(X),
    *e.failed(f"{A}?data", "url_not_in_prior_context"),
    *e.searched(A, B),
    *e.searched(),
    *e.tool("bash", {"url": X}, e.text("url_not_allowed"), is_error=True),
    *e.mcp("docs"),
    *e.error("mcp_connection_failed_error", "No reply.", mcp_server_name="docs"),
    *e.error("mcp_connection_failed_error", "No reply.", mcp_server_name="docs"),
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Each keyword is a file's option and its content."""
    monkeypatch.chdir(tmp_path)

    def run(events, *arguments, status=0, **files):
        for name, content in {"events": events, **files}.items():
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            (tmp_path / f"{name}.json").write_bytes(data)
            arguments += (f"{name}.json",) if name == "log" else (f"--{name}", f"{name}.json")
        done = CliRunner().invoke(main, ["audit", *arguments], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return run


@pytest.fixture
def report(run):
    return lambda *given, **files: json.loads(run(*given, "--format=json", **files).stdout)


def limited(*hosts, **switches):
    return {"type": "limited", "allowed_hosts": hosts, **switches}


def changes(report):
    return {(x["host"], x["via"], x["now"], x["reason"]) for x in report["replay"]["changes"]}


def lines(values):
    return "".join(json.dumps(x) + "\n" for x in values).encode()


def test_calls_join_the_logs_rows_marked_by_path(report):
    found = report(SESSION, log=bytes(Log().policy(API, MCP, "idle.example.com").allow(API)))
    assert by_host(found, "allowed", "denied", "via", "refused_via") == {
        API: (3, 1, ["sandbox", "web_fetch", "web_search"], ["web_fetch"]),
        BLOCKED: (0, 1, ["web_fetch"], ["web_fetch"]),
        OTHER: (1, 0, ["web_search"], []),
        MCP: (1, 0, ["mcp"], []),
    }
    assert [(x["kind"], x["subject"]) for x in found["findings"]] == [
        ("unshown_url", API),
        ("empty_search", "web_search"),
        ("unused_rule", "idle.example.com"),
    ]
    assert [(x["subject"], x["host"], x["count"]) for x in found["session_errors"]] == [
        ("docs", MCP, 2)
    ]
    assert (found["events"]["read"], found["events"]["warnings"]) == (len(SESSION), [])


@pytest.mark.parametrize("output", ["table", "markdown", "csv", "json", "html"])
def test_every_format_shows_paths_and_errors_and_no_url(run, output):
    done = run(SESSION, f"--format={output}", "--fail-on-denied", status=1)
    for word in "web_fetch", "web_search", MCP, "mcp_connection_failed_error", "No reply.":
        assert word in done.stdout
    assert "secret" not in done.stdout
    assert not done.stderr


@pytest.mark.parametrize("output", ["table", "markdown", "csv", "json", "html"])
def test_text_from_events_stays_text(run, output):
    nasty = "=1+1" + HOSTILE + "\ud800"
    events = [*e.error(nasty, nasty, credential_id=nasty), *e.mcp(nasty), *e.fetched(nasty)]
    done = run(events, f"--format={output}")
    assert not set("\x1b\x07\x9b\u202e") & set(done.output)
    assert output not in ("html", "markdown") or "<img" not in done.stdout
    if output == "csv":
        cells = [cell for row in csv.reader(io.StringIO(done.stdout)) for cell in row]
        assert [x[0] for x in cells if x.lstrip("'").startswith("=")] == ["'"] * 3


def test_filters_and_groups(report):
    found = report(SESSION, "--by=via")
    assert {x["via"]: x["allowed"] for x in found["groups"]} == {
        "web_fetch": 1,
        "web_search": 2,
        "mcp": 1,
    }
    found = report(SESSION, "--via=web_search")
    assert (set(by_host(found)), found["session_errors"]) == ({API, OTHER}, [])
    found = report(
        SESSION, "--since", SESSION[-4]["processed_at"], "--until", SESSION[-1]["processed_at"]
    )
    assert (set(by_host(found)), found["session_errors"][0]["count"]) == ({MCP}, 1)


@pytest.mark.parametrize(
    ("events", "row"),
    [
        (e.failed(A, "url_not_accessible"), (API, 1, 0, ["url_not_accessible"])),
        (e.failed(A, "404 for /url_not_allowed"), (API, 0, 0, ["unknown_error"])),
        (e.fetched(A, "url_not_allowed"), (API, 1, 0, ["fetched"])),
        (e.fetched(A, evaluated_permission="deny"), (API, 0, 1, ["permission_denied"])),
        (e.fetched(A)[:1], (API, 0, 0, ["no_result"])),
        (e.failed(7, "invalid_tool_input"), ("(no host)", 0, 1, ["invalid_tool_input"])),
        (
            e.mcp("a", e.text("url_not_allowed"), is_error=True),
            ("(MCP server a)", 1, 0, ["failed"]),
        ),
    ],
)
def test_a_verdict_is_what_the_result_shows(report, events, row):
    assert by_host(report(events), "allowed", "denied", "reasons") == {row[0]: row[1:]}


FORMS = {
    "page": json.dumps({"data": SESSION, "next_page": None}, indent=2).encode(),
    "lines": lines(SESSION),
    "newest first": lines(SESSION[::-1]),
    "pages": lines(
        [{"data": SESSION[:3], "next_page": "b"}, {"data": SESSION[3:], "next_page": None}]
    ),
    "list of pages": [{"data": SESSION[:3]}, {"data": SESSION[3:]}],
    "jq": "\n".join(json.dumps(x, indent=2) for x in SESSION).encode(),
    "stream": "".join(f"event: {x['type']}\ndata: {json.dumps(x)}\n\n" for x in SESSION).encode(),
    "gzip": gzip.compress(lines(SESSION)),
    "PowerShell": json.dumps(SESSION, indent=1).replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_report(report, form):
    rules = {"config": limited(API, BLOCKED)}
    assert report(FORMS[form], **rules) == report(SESSION, **rules)


@pytest.mark.parametrize("seed", range(10))
def test_counts_do_not_depend_on_order_layout_or_overlap(report, tmp_path, seed):
    pick, calls = random.Random(seed), SESSION[1:-4]
    shuffled, cut = pick.sample(calls, len(calls)), pick.randrange(1, len(calls))
    layout = {
        "indent": pick.choice([None, 0, "\t"]),
        "separators": pick.choice([",:", (" , ", " : ")]),
    }
    (tmp_path / "b").write_text(json.dumps({"n": [1], "data": shuffled[cut - 1 :]}, **layout))
    found = report(shuffled[:cut], "--events=b")
    assert found["hosts"] == report(calls)["hosts"]


@pytest.mark.parametrize("seed", range(10))
def test_a_cut_list_or_page_is_never_taken_for_a_whole_one(run, seed):
    pick = random.Random(seed)
    whole = pick.choice([FORMS["page"], json.dumps(SESSION).encode()])
    assert "events.json:" in run(whole[: pick.randrange(1, len(whole))], status=2).stderr


@pytest.mark.parametrize(
    ("events", "words"),
    [
        ([], "There are no events"),
        (lines(SESSION)[:-9], f"1 event. The first is at events.json:{len(SESSION)}: The line"),
        (lines([*e.said(""), {"type": "agent.tool_use"}]), ":2: This agent.tool_use event is not"),
        ({"data": SESSION, "next_page": "b"}, "the last is missing"),
        (SESSION + SESSION[2:4], "2 events came again"),
        (e.fetched(A)[:1], "1 call had no result"),
        (e.fetched(A)[1:], "1 result had no call"),
        ([x | {"processed_at": None} for x in e.failed(A, "url_not_in_prior_context")], "no time"),
        (e.mcp("docs"), 'MCP server "docs". Add --agent'),
        (e.failed(A, "Not for you."), "without a known code"),
        (e.tool("web_search", {}, e.text(f"1. {A}")), "in an unknown form"),
    ],
    ids=range(11),
)
def test_what_is_missing_is_reported(run, events, words):
    assert words in run(events, "--format=html").stderr


@pytest.mark.parametrize(
    ("events", "words"),
    [
        (bytes(Log().allow(API)), "No session event"),
        ({"type": "error", "error": {"message": "Not found."}}, "Not found."),
        (AGENT, "No session event"),
        (b"host,port\n", "events.json:1: This is not JSON"),
        (b"[" * 100_000, "nests too deeply"),
        (b'["\xe9"]', "not Unicode"),
        (FORMS["gzip"][:-9], "corrupt gzip"),
    ],
    ids=range(7),
)
def test_what_is_not_events_is_refused(run, events, words):
    assert words in run(events, status=2).stderr


def test_a_session_object_or_an_agent_names_the_servers(report):
    assert set(by_host(report([*e.mcp("docs"), {"type": "session", "agent": AGENT}]))) == {MCP}
    assert set(by_host(report(e.mcp("docs"), agent=AGENT))) == {MCP}


def test_replay_against_an_environment(report):
    found = report(SESSION, config=limited(API, BLOCKED, allow_package_managers=True))
    assert changes(found) == {
        (OTHER, "web_search", "deny", "host_not_allowed"),
        (MCP, "mcp", "deny", "host_not_allowed"),
        (BLOCKED, "web_fetch", "allow", "allowed_host"),
    }
    assert found["replay"]["denied"] == 3
    assert not changes(report(SESSION, config=limited(API, OTHER, allow_mcp_servers=True)))


def test_replay_against_an_agent_with_paths_and_url_sources(report):
    agent = e.agent(
        fetch={"url_sources": {"user_input": "none"}},
        search={"allowed_domains": [f"{API}/secret", f"{OTHER}/blog"]},
    )
    assert changes(report(SESSION, agent=agent)) == {
        (API, "web_fetch", "deny", "url_not_in_prior_context"),
        (OTHER, "web_search", "deny", "domain_not_allowed"),
    }


def test_a_refusal_is_lifted_only_if_every_rule_is_known_to_pass(report):
    shown, rules = [*e.said(X), *e.failed(X)], {"config": limited(BLOCKED), "agent": e.agent()}
    assert changes(report(shown, **rules))
    assert not changes(report(shown, config=rules["config"]))
    assert not changes(report(shown, agent=rules["agent"]))
    assert not changes(report([*e.said(A), *e.failed(X)], **rules))


def test_replay_judges_a_delegate_by_its_own_lists_too(report):
    events = [*e.started("t", "reader"), *e.fetched(A, session_thread_id="t"), *e.fetched(A)]
    agent = e.agent(delegates=[e.agent("reader", fetch={"blocked_domains": [API]})])
    found = report(events, agent=agent)
    assert (changes(found), found["replay"]["denied"]) == (
        {(API, "web_fetch", "deny", "blocked_domain")},
        1,
    )


def test_events_come_from_standard_input(cli):
    assert "1 denied" in cli("audit", "--events", "-", log=lines(e.failed(X))).stdout


def test_the_pages_example_is_what_the_command_prints(run):
    root = Path(__file__).parents[2]
    done = run((root / "examples/events.json").read_bytes())
    assert done.stdout + done.stderr in (root / "docs/audit.md").read_text()


@pytest.mark.parametrize(
    "events", [e.said(A) + e.failed(A, "Not for you."), e.said(A) + e.fetched(A)[:1]]
)
def test_a_verdict_that_the_events_do_not_tell_is_unknown_and_fails_the_check(run, report, events):
    assert by_host(report(events, "--denied"), "allowed", "denied", "unknown") == {API: (0, 0, 1)}
    assert "0 allowed, 0 denied, 1 unknown" in run(events, "--fail-on-denied", status=1).stdout
    assert 'data-result="unknown"' in run(events, "--format=html").stdout.partition("<tbody>")[2]
    [change] = report(events, config=limited(OTHER))["replay"]["changes"]
    assert (change["was"], change["now"]) == ("unknown", "deny")
    run(events, "--fail-on-denied", status=1, config=limited(API))
    run(events, "--fail-on-denied", status=0, config=limited(API), agent=e.agent())


@pytest.mark.parametrize("config", [{"type": "self_hosted"}, {"type": "cloud"}])
def test_an_environment_without_networking_binds_no_call(report, config):
    found = report(SESSION, config={"config": config})
    assert changes(found) == {(BLOCKED, "web_fetch", "allow", "unrestricted")}


@pytest.mark.parametrize("has_callers_events", [True, False])
def test_a_delegates_own_file_is_judged_as_that_delegate(report, tmp_path, has_callers_events):
    lead = [*e.said(f"{A} {B}"), *e.started("t", "reader"), *e.sent("t", "reader", f"{A} {B}")]
    status = e.event("session.thread_status_running", session_thread_id="t", agent_name="reader")
    own = [status, *e.received("main", None, f"{A} {B}"), *e.fetched(A), *e.fetched(B)]
    (tmp_path / "lead").write_bytes(lines(lead if has_callers_events else []))
    reader = e.agent("reader", fetch={"blocked_domains": [API]})
    agent = e.agent(fetch={"enabled": False}, delegates=[reader])
    found = report(own, "--events=lead", agent=agent)
    assert changes(found) == {(API, "web_fetch", "deny", "blocked_domain")}


def test_a_delegate_that_is_not_named_is_bound_by_the_session_agents_lists_alone(report):
    own = [*e.received("main", None, "Go."), *e.fetched(A), *e.fetched(B)]
    fetch = {"enabled": False, "allowed_domains": [API]}
    found = report(own, agent=e.agent(fetch=fetch, delegates=[e.agent("reader")]))
    assert changes(found) == {(OTHER, "web_fetch", "deny", "domain_not_allowed")}


def test_a_custom_tools_log_is_replayed_by_the_lists_of_the_tool_that_it_replaces(report):
    log = bytes(Log().allow(API, via="web_fetch").allow(OTHER, via="web_fetch"))
    agent = e.agent(fetch={"enabled": False, "allowed_domains": [API]}, custom=["fetch_page"])
    found = report([], log=log, agent=agent)
    assert changes(found) == {(OTHER, "web_fetch", "deny", "domain_not_allowed")}


def test_an_environment_alone_does_not_hold_old_calls_to_the_agents_later_lists(report):
    later = {"type": "session", "agent": e.agent(fetch={"blocked_domains": [API]})}
    found = report([later, *e.said(A), *e.fetched(A), *e.fetched(B)], config=limited(API))
    assert changes(found) == {(OTHER, "web_fetch", "deny", "host_not_allowed")}


def test_an_agent_alone_gives_no_verdict_to_an_mcp_call(run):
    run(e.mcp("docs")[:1], "--fail-on-denied", agent=AGENT, status=1)
