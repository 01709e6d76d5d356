"""`explain` with an agent or a vault."""

import json

import pytest

from egressgate.review.paths import Row
from egressgate.review.table import table
from tests.review.values import environment, fetching, leading, using, vault
from tests.support.agent_values import servers, toolset

ESCAPE = "\x1b]0;title\x07"
LEAD = servers(tracker="https://mcp.example.com/mcp")
LEAD["tools"].append(
    toolset(
        {"name": "web_fetch", "blocked_domains": ["ads.example.com"], "max_content_tokens": 5000},
        {"name": "web_search", "allowed_domains": ["example.com/blog"]},
    )
)
FILES = {
    "env.json": environment("*.example.com", allow_package_managers=True),
    "agent.json": {"name": "lead", **LEAD, **leading("./reader.json", "agent_1")},
    "reader.json": fetching("docs.example.com", "ads.example.com"),
    "vault.json": vault("api.example.com"),
}
COMMAND = ["explain", "-c", "env.json", "--agent", "agent.json", "--vault", "vault.json"]


@pytest.fixture
def rows(run):
    def rows(*arguments, **files):
        files = FILES | {f"{name}.json": value for name, value in files.items()}
        (target,) = json.loads(run([*COMMAND, "--format=json", *arguments], files).stdout)[
            "targets"
        ]
        return {x["via"]: (x["allowed"], x["reason"]) for x in target["paths"]}

    return rows


def test_the_table(run):
    result = run([*COMMAND, "https://ads.example.com/blog"], FILES)
    assert result.exit_code == 0
    assert [" ".join(line.split()) for line in result.stdout.splitlines()] == [
        "https://ads.example.com/blog",
        "PATH VERDICT RULE THE AGENT GETS",
        """sandbox allow matches "*.example.com" in allowed_hosts the origin's reply""",
        'web_fetch deny matches "ads.example.com" in blocked_domains of "lead" '
        "url_not_allowed: ads.example.com is in blocked_domains.",
        'web_search allow matches "example.com/blog" in allowed_domains of "lead" '
        "the result, if the search finds it",
        """mcp allow matches "*.example.com" in allowed_hosts the server's tools, """
        "once it is in the agent's mcp_servers",
        "KEY deny is not in its allowed_hosts "
        "the origin's reply to the placeholder, which goes out as it is",
    ]
    assert '"agent_1" was not checked' in result.stderr


@pytest.mark.parametrize(
    ("target", "statuses"),
    {
        "crates.io": [0, 1, 1, 1],
        "mcp.example.com": [0, 0, 1, 0],
        "ads.example.com/blog": [0, 1, 0, 0],
        "ssh://a.example.com/blog": [0, 1, 1, 1],
        "example.com/blog": [1, 1, 1, 1],
    }.items(),
)
def test_via_sets_the_exit_status(run, target, statuses):
    paths = "sandbox", "web_fetch", "web_search", "mcp"
    assert [run([*COMMAND, "--via", x, target], FILES).exit_code for x in paths] == statuses


def test_via_needs_no_agent_and_picks_the_advice(run):
    result = run(["explain", "-c", "env.json", "--via", "web_fetch", "crates.io"], FILES)
    assert result.exit_code == 1
    assert "opens this host to the sandbox alone" in result.stdout


def test_a_thread(run, rows):
    assert rows("--thread", "reader", "docs.example.com")["web_search"] == (False, "tool_disabled")
    assert rows("--thread", "reader", "ads.example.com")["web_fetch"] == (False, "blocked_domain")
    assert "up to 5,000 tokens" in run([*COMMAND, "--thread", "reader", "docs.example.com"]).stdout


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ([*COMMAND, "--thread", "x"], 'There are "lead", "reader". Not followed: "agent_1".'),
        ([*COMMAND[:3], "--thread", "x"], "Give --agent FILE too"),
        ([*COMMAND[:3], "--agent", "env.json"], "Expected one agent"),
        ([*COMMAND[:3], "--agent", "other.json"], "Expected one agent"),
        ([*COMMAND[:3], "--agent", "gone.md"], "Cannot read"),
        ([*COMMAND[:3], "--vault", "env.json"], "A vault file is"),
    ],
)
def test_what_cannot_run(run, arguments, advice):
    result = run([*arguments, "example.com"], {**FILES, "other.json": {"colour": "red"}})
    assert (result.exit_code, result.stdout) == (2, "")
    assert advice in result.stderr


def test_credentials(run, rows):
    assert rows("api.example.com")["credential"] == (True, "credential_host")
    assert rows("http://api.example.com:443")["credential"] == (False, "not_https")
    assert rows("api.example.com:80")["credential"] == (False, "not_https")
    assert rows("example.org", vault=vault("example.org"))["credential"][1] == "sandbox_refused"
    elsewhere = vault("api.example.com", environment="other")
    assert rows("api.example.com", vault=elsewhere)["credential"][1] == "other_environment"
    assert "hunter2" not in run([*COMMAND, "api.example.com"], FILES).output


def test_a_session_that_would_not_start(run):
    result = run([*COMMAND, "mcp.example.com"], {**FILES, "env.json": environment()})
    assert "Creating a session would fail. MCP server host(s) blocked" in result.stderr
    assert (
        '400 MCP server host(s) blocked by environment network policy: "tracker"' in result.stdout
    )
    assert "403 Host not in allowlist: mcp.example.com." in result.stdout


def test_a_deployment_skips_the_check_of_domains_and_fails_in_its_own_way(run):
    files = {**FILES, "env.json": environment(), "daily.json": using(name="daily")}
    result = run([*COMMAND[:3], "--agent", "daily.json", "mcp.example.com"], files)
    assert "Each run would fail. MCP server host(s) blocked" in result.stderr
    assert "allowed_domains" not in result.stderr
    assert "mcp_egress_blocked_error: MCP server host(s) blocked" in result.stdout


def test_a_thread_is_found_by_the_id_that_the_lock_gives_it(rows):
    lock = {"version": 1, "resources": {"./reader.json": {"kind": "agent", "id": "agent_2"}}}
    found = rows("--thread", "agent_2", "docs.example.com", **{"claude-lock": lock})
    assert found["web_search"] == (False, "tool_disabled")


def test_self_hosted_leaves_only_the_agents_lists(rows):
    found = rows("ads.example.com", env={"type": "self_hosted"})
    assert (found["sandbox"], found["mcp"]) == ((None, "self_hosted"), (True, "outside_sandbox"))
    assert found["web_fetch"] == (False, "blocked_domain")


def test_anthropics_servers_reach_no_private_address(rows):
    found = rows("--allow-address", "10.0.0.0/8", "10.0.0.1", env={"type": "unrestricted"})
    assert (found["sandbox"][0], found["web_fetch"]) == (True, (False, "private_dest_ip"))


def test_without_a_target_each_paths_rules_are_listed(run):
    paths = json.loads(run([*COMMAND, "--thread", "reader", "--format=json"], FILES).stdout)[
        "paths"
    ]
    assert [(x["decision"], x["rule"]) for x in paths["web_fetch"]] == [
        ("deny", "ads.example.com"),
        ("deny", "every host that is not in allowed_hosts"),
        ("allow", "docs.example.com"),
        ("deny", "every other host"),
    ]
    assert "allow  allowed_host      mcp.example.com (tracker)" in run(COMMAND).stdout


@pytest.mark.parametrize("width", [70, 130])
def test_a_terminals_width_is_kept_and_no_word_is_lost(width):
    rows = [Row("web_fetch", False, "host_not_allowed", "some words " * 20)]
    lines, unwrapped = (["".join(x) for x in table(rows, each)] for each in (width, None))
    assert max(map(len, lines)) <= width
    assert " ".join(lines).split() == " ".join(unwrapped).split()


@pytest.mark.parametrize(
    "arguments",
    [["check", "."], COMMAND, [*COMMAND, "--via", "web_fetch", f"example.org/{ESCAPE}"]],
)
def test_terminal_escapes_are_shown_and_not_sent(run, arguments):
    agent = servers(**{ESCAPE: "https://example.org"}) | {"name": ESCAPE} | leading(ESCAPE)
    agent["tools"] += fetching("a.example.com")["tools"]
    output = run(arguments, {**FILES, "agent.json": agent}).output
    assert "\\x1b]0;title" in output
    assert output.replace("\n", "").isprintable()


def test_a_session_stands_for_its_agent_with_the_overrides(run):
    overrides = {"type": "agent_with_overrides", "id": "./reader.json", **fetching("a.example.com")}
    command = ["explain", "-c", "env.json", "--agent", "session.json", "--via", "web_fetch"]
    files = {**FILES, "session.json": using(overrides)}
    assert [run([*command, f"{x}.example.com"], files).exit_code for x in ("a", "docs")] == [0, 1]
    assert "cannot be found" in run(command, {"session.json": using("agent_1")}).stderr
