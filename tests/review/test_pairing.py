"""What `check` finds in an agent, given an environment."""

import pytest

from tests.review.values import assert_each_has, environment, fetching, leading, using, vault
from tests.support.agent_values import only, servers, toolset

BLOCKED = (
    'MCP server host(s) blocked by environment network policy: "linear" (mcp.linear.app). '
    "Add these hosts to the environment's allowed_hosts, or set allow_mcp_servers=true."
)
LINEAR = servers(linear="https://key@mcp.linear.app/mcp?token=hunter2")
UNRESTRICTED = {"type": "unrestricted"}
WHOLE = environment("example.com", "*.example.com")
ALL_TOOLS = {"tools": [toolset()]}
BLOCKING = {"tools": [toolset({"name": "web_fetch", "blocked_domains": ["ads.example.com"]})]}


def test_text_gives_the_file_and_line_of_the_entry(run):
    text = (
        "---\ntools:\n- type: agent_toolset_20260401\n  configs:\n  - name: web_fetch\n"
        "    allowed_domains:\n    - example.com\n    - docs.example.com\n---\nA prompt.\n"
    )
    files = {"env.json": environment("example.com"), "agent.md": text}
    result = run(["check", *files], files)
    ok, error, note = result.stdout.splitlines()
    assert (result.exit_code, ok) == (1, "env.json: ok: env is limited to 1 listed host")
    assert error.startswith(
        'agent.md:8: error: web_fetch: allowed_domains entry "docs.example.com"'
    )
    assert '"example.com" matches only itself' in error
    assert note.startswith("note: Not checked offline: ")


def test_an_unlisted_mcp_host_has_the_apis_envelope(check):
    checked = check({"env.json": WHOLE, "agent.json": LINEAR})
    (problem,) = checked.json["problems"]
    error = {"type": "invalid_request_error", "message": BLOCKED}
    assert (checked.status, problem["api_error"]) == (1, {"type": "error", "error": error})
    assert "hunter2" not in str(checked.json)


def test_only_what_would_reach_the_api_has_an_envelope(check):
    files = {"env.json": environment("a.example.com:1"), "agent.json": fetching("com")}
    problems = check({**files, "agents/a.yaml": "tools: ["}).json["problems"]
    assert {x["file"]: "api_error" in x for x in problems} == {
        "env.json": True,
        "agent.json": True,
        "agents/a.yaml": False,
    }


@pytest.mark.parametrize("kind", ["coordinator", "multiagent_20261001"])
@pytest.mark.parametrize("helper", [LINEAR, fetching("example.org")])
def test_a_delegate_is_checked_too(check, kind, helper):
    files = {"env.json": WHOLE, "agent.json": leading("./sub/b.json", kind=kind)}
    checked = check({**files, "sub/b.json": helper}, *files)
    assert_each_has(checked.errors, "sub/b.json: ")
    assert checked.passed == {"env.json": "environment"}


def test_a_deployment_skips_the_domain_check_but_not_the_mcp_one(check):
    files = {"env.json": WHOLE, "deployment.json": using()}
    checked = check({**files, "agent.json": fetching("example.org")})
    assert checked.status == 0
    assert_each_has(checked.warnings, "web_fetch will return nothing")
    checked = check({"agent.json": fetching("example.com", "example.org")})
    assert_each_has(checked.warnings, "gets nothing from example.org")
    (problem,) = check({"agent.json": LINEAR}).json["problems"]
    assert problem["run_error"] == {"type": "mcp_egress_blocked_error", "message": BLOCKED}
    assert (problem["severity"], "api_error" in problem) == ("error", False)


def test_overrides_replace_the_agents_lists(check):
    def session(*domains, agent="./agent.json"):
        return using({"type": "agent_with_overrides", "id": agent, **fetching(*domains)})

    files = {"env.json": WHOLE, "agent.json": fetching("example.org")}
    assert check({**files, "session.json": session("example.com")}).errors == []
    for agent in "./agent.json", "agent_unknown":
        checked = check({"session.json": session("example.net", agent=agent)}, "session.json")
        assert_each_has(
            checked.errors, 'session.json: web_fetch: allowed_domains entry "example.net'
        )
    checked = check({"deployment.json": session("example.com")}, "deployment.json")
    assert_each_has(checked.errors, "Write `agent`.")


def test_each_session_stands_or_falls_by_its_own_environment(check):
    checked = check(
        {
            "agent.json": fetching("example.com"),
            "env.json": WHOLE,
            "other.json": environment(name="other"),
            "session-a.json": using(),
            "session-b.json": using(environment_id="./other.json"),
        }
    )
    assert_each_has(checked.errors, 'environment "other"')
    assert checked.passed.keys() == {"env.json", "other.json", "session-a.json"}


@pytest.mark.parametrize(
    ("env", "agent", "warnings"),
    [
        (WHOLE, fetching("example.com"), []),
        (environment("*.example.com", "a.example.com"), fetching("a.example.com"), []),
        (environment("*.example.com"), fetching("example.com"), ["from example.com itself"]),
        (environment("example.com"), fetching("example.com"), ['add "*.example.com"']),
        (environment(), ALL_TOOLS, ["web_fetch and web_search will return nothing"]),
        (environment(), {"tools": only("bash")}, []),
        (environment("crates.io", allow_package_managers=True), ALL_TOOLS, ["package hosts"]),
        (environment("*.example.com", allow_package_managers=True), fetching("a.example.com"), []),
        (environment(allow_mcp_servers=True), LINEAR, []),
        (UNRESTRICTED, BLOCKING, ["bash can still reach ads.example.com."]),
        (WHOLE, BLOCKING, ["bash can still reach ads.example.com."]),
        (environment("example.org"), BLOCKING, []),
        (UNRESTRICTED, fetching("github.io"), ["shared hosting"]),
        (UNRESTRICTED, {"tools": only("web_search", allowed_domains=["a.io/*"])}, ["no wildcard"]),
        (UNRESTRICTED, {"tools": only("bash", colour="red")}, ["the API may reject it"]),
        (UNRESTRICTED, {"name": "a", "archived_at": "2026-11-13"}, ["archived"]),
        ({"type": "cloud"}, fetching("example.com"), ["There is no `networking` block"]),
        ({"type": "self_hosted"}, ALL_TOOLS, ["no firewall", "limits nothing"]),
        ({"type": "self_hosted"}, LINEAR, ['"linear" is reached from', "limits nothing"]),
    ],
)
def test_warnings(check, env, agent, warnings):
    checked = check({"env.json": env, "agent.json": agent})
    assert checked.status == 0
    assert_each_has(checked.warnings, *warnings)
    assert check({}, ".", "--strict").status == bool(warnings)


def test_a_package_host_as_a_domain(check):
    env = environment(allow_package_managers=True)
    checked = check({"env.json": env, "agent.json": fetching("crates.io")})
    assert_each_has(checked.errors, "`allow_package_managers` opens nothing to the web tools")


def test_without_an_environment(check):
    lead = fetching("example.com", **leading("./b.json"))
    checked = check({"agent.json": lead, "b.json": fetching("example.org"), "c.json": BLOCKING})
    assert_each_has(
        checked.warnings,
        """b.json: Started by "agent", this agent's web_fetch permits no domain""",
        "unless the environment forbids it",
    )
    assert checked.remarks[0].startswith("Not checked against an environment: 3 agents. Give an")


def test_an_invalid_environment_passes_no_agent_and_blames_none(check):
    checked = check(
        {"env.json": environment("example.com:443"), "agent.json": fetching("example.com")}
    )
    assert_each_has(checked.errors, "env.json: ")
    assert checked.passed == {}


def test_choosing_among_environments(check, run):
    files = {
        "a.json": WHOLE,
        "b.json": environment(name="b"),
        "agent.json": fetching("example.com"),
    }
    assert "Pick one of the 2 with --environment" in check(files).remarks[0]
    assert [check({}, ".", "--environment", x).status for x in ("env", "b")] == [0, 1]
    result = run(["check", ".", "--environment", "c"])
    assert (result.exit_code, '"env", "b"' in result.stderr) == (2, True)


def test_a_credential_for_a_forbidden_host(check):
    files = {"env.json": WHOLE, "keys.json": vault("a.example.com", "example.org")}
    checked = check(files)
    assert_each_has(checked.warnings, "keys.json: KEY is for example.org")
    assert "hunter2" not in str(checked.json)
    session = {"agent.json": {}, "session.json": using(vault_ids=["./keys.json"])}
    assert check(session, "session.json").warnings == checked.warnings
    checked = check({"keys.json": vault("example.org", environment="other")}, *files)
    assert (checked.warnings, checked.notes) == (
        [],
        ['keys.json: KEY was not checked: "other" was not given.'],
    )


def test_an_update_of_a_session_is_checked_in_the_environment_given(check):
    servers = [{"type": "url", "name": "a", "url": "https://mcp.example.net"}]
    files = {
        "env.json": environment("example.com", "*.example.com"),
        "good.json": {"agent": fetching("example.com")},
        "wider.json": {"agent": fetching("example.org")},
        "servers.json": {"agent": {"mcp_servers": servers}},
        "another-program.json": {"agent": {"tools": ["grep"]}},
    }
    assert_each_has(check(files).errors, "servers.json: MCP server host", "wider.json: web_fetch")
    assert check(files).passed == {"env.json": "environment", "good.json": "session"}
