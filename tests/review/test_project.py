"""How `check` tells files apart, and follows their references."""

import os
import re
from pathlib import Path

import pytest
import yaml

from bench.check.project import write_project
from tests.review.values import assert_each_has, environment, fetching, leading, using, vault

ROOT = Path(__file__).parents[2]
NESTING = "multiagent_20261001"


def lock(**kinds):
    resources = {f"./{name}.json": {"kind": x, "id": f"id_{name}"} for name, x in kinds.items()}
    return {"claude-lock.json": {"version": 1, "origin": {}, "resources": resources}}


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        ("environments/agent.json", {"type": "agent"}, "agent"),
        ("agents/environment.json", {"name": "a"}, "agent"),
        ("agents/deeper/environment-a.json", {"name": "a"}, "environment"),
        ("locked.json", {"name": "a", "model": "m"}, "agent"),
        ("a.json", {"name": "a", "model": "claude-opus-5-5"}, "agent"),
        ("a.json", fetching(), "agent"),
        ("a.json", environment(), "environment"),
        ("a.json", using("agent_1", "env_1"), "session"),
        ("a.json", using("agent_1", "env_1", name="a"), "deployment"),
        ("sessions/a.json", using("agent_1", "env_1", name="a"), "session"),
        ("a.json", {"data": [{"type": "agent"}], "has_more": False}, "agent"),
        ("a.json", {"agents": [{"name": "a"}]}, "agent"),
    ],
)
def test_a_files_kind(check, name, value, kind):
    files = {name: value, **lock(locked="agent")}
    assert check(files).passed == check(files, name).passed == {name: kind}


def test_a_name_that_belies_the_keys(check):
    checked = check({"agent-env.json": environment()})
    assert checked.passed == {"agent-env.json": "environment"}
    assert_each_has(checked.warnings, "Add `type: environment`")


def test_one_file_of_several_kinds(check):
    text = yaml.safe_dump_all([environment(), fetching("example.com")])
    assert_each_has(check({"all.yaml": text}).errors, "is not covered")


def test_a_folders_other_files_are_left_alone(check):
    os.mkfifo("pipe.yaml")
    Path("loop").symlink_to(".")
    checked = check(
        {
            "env.json": environment(),
            "AGENTS.md": "# How to work here",
            "agents/README.md": "These are the agents.",
            "deployment.yaml": "apiVersion: apps/v1\nkind: Deployment",
            "chart/deployment.yaml": "apiVersion: apps/v1\n{{- if .Values.agent }}",
            "environment.yml": "name: a\ndependencies: [python]",
            "package.json": {"name": "agent", "config": {"port": 1}},
            "train.yaml": "model: big\ntools: [{type: function}]",
            "vault.schema.json": {"type": "object", "properties": {"secret_name": {}}},
            "login.yaml": "auth: {user: agent}",
            "vault.yaml": "display_name: Keys",
            "memory_stores/a.yaml": "name: agent",
            ".claude/agents/a.md": "---\ntools: Read\n---",
            "node_modules/a/agent.yaml": "[",
            "venv/pyvenv.cfg": "",
            "venv/lib/agent.yaml": "[",
        }
    )
    assert (checked.json["problems"], checked.notes) == ([], [])
    assert checked.passed == {"env.json": "environment"}


def test_what_may_be_ours_is_never_skipped_in_silence(check):
    checked = check(
        {
            "environment.yaml": "netwroking: {}",
            "prod.yaml": "networking: [",
            "agents/a.md": "# Title\n---\ntools: []\n---",
            "agents/b.yaml": "[",
        }
    )
    assert_each_has(checked.notes, "environment.yaml: Skip", "prod.yaml: Skip", "a.md: Skip")
    assert_each_has(checked.errors, "agents/b.yaml: This is not valid YAML")


def test_a_misplaced_roster_does_not_make_an_agent_a_list(check):
    checked = check({"agent.json": fetching(agents=["./b.json"])})
    assert_each_has(checked.errors, "`agents` is in the wrong place")


def test_a_folder_with_nothing_to_check(check):
    checked = check({"README.md": "Hello."})
    assert (checked.status, checked.json["ok"]) == (2, False)


def test_ids_are_followed_through_the_lock_above(check):
    files = {
        "a.json": leading({"type": "agent", "id": "id_b", "version": 3}),
        "e.json": environment(),
    }
    files |= {"b.json": fetching("example.com"), "sessions/s.json": using("id_a", "id_e")}
    checked = check({**files, **lock(a="agent", b="agent", e="environment")}, "sessions/s.json")
    assert_each_has(checked.errors, "b.json: web_fetch")
    assert_each_has(checked.notes, "Version 3 may differ")


def test_ids_are_followed_to_the_responses_given(check):
    agents = [{"type": "agent", "id": "agent_1", **fetching("example.com")}, {"type": "agent"}]
    files = {"a.json": {"data": agents}, "e.json": {"id": "env_1", **environment()}}
    checked = check({**files, "deployment.json": using("agent_1", "env_1")})
    assert (checked.errors, checked.notes) == ([], [])
    assert_each_has(checked.warnings, "will return nothing")


def test_an_unknown_environment_is_taken_for_the_one_given_unless_that_has_an_id(check):
    files = {"agent.json": fetching("example.com"), "session.json": using(environment_id="env_1")}
    checked = check({**files, "env.json": environment()})
    assert_each_has(checked.errors, "is not covered")
    assert_each_has(checked.notes, '"env_1" was not checked', "stands in")
    assert check(lock(env="environment")).errors == []


@pytest.mark.parametrize(
    ("target", "errors", "notes"),
    [
        ("agent_1", [], ['The agent "agent_1" was not checked']),
        ("id_gone", [], ["leads to gone.json, which is not a file"]),
        ("./gone.md", ["leads to gone.md, which is not a file"], []),
        ("./", ["not a file"], []),
        ("./a\0.md", ["not a file"], []),
        ("./env.json", ["is an environment, not an agent"], []),
        ("./two.json", ["must define exactly one agent"], []),
        ("./broken.yaml", ["broken.yaml: This is not valid"], ["as it has errors"]),
        ("./lead.json", ["has `multiagent` itself"], []),
        ("./agent.json", [], []),
    ],
)
def test_references(check, target, errors, notes):
    files = {"env.json": environment(), "two.json": [fetching()] * 2, "broken.yaml": "["}
    files |= {"lead.json": leading({"type": "self"}), "agent.json": leading(target)}
    checked = check({**files, **lock(gone="agent")}, "agent.json")
    assert_each_has(checked.errors, *errors)
    assert_each_has(checked.notes, *notes)


def test_a_long_cycle_of_delegates_ends(check):
    files = {
        f"agents/{n}.json": leading(f"./{(n + 1) % 400}.json", kind=NESTING) for n in range(400)
    }
    checked = check(files, "agents/0.json")
    assert (checked.status, len(checked.passed)) == (0, 400)
    assert "more than 2 levels" in checked.notes[0]


def test_a_broken_lock(check):
    checked = check({"agent.json": {"name": "a"}, "claude-lock.json": {"resources": []}})
    assert_each_has(checked.errors, "claude-lock.json: A lock file holds")
    assert check({}, "claude-lock.json").errors == checked.errors
    assert check(lock(), "agent.json", "claude-lock.json").status == 0


@pytest.mark.parametrize(
    "value", ["*hunter2", "!hunter2 a", "{hunter2: 1, hunter2: 2}", "[hunter2"]
)
@pytest.mark.parametrize("path", ["keys.yaml", "."])
@pytest.mark.parametrize("key", ["credentials", "mistyped"])
def test_a_mistyped_secret_is_not_shown(run, value, path, key):
    text = f"{key}:\n- auth:\n    secret_name: KEY\n    secret_value: {value}\n"
    result = run(["check", path], {"keys.yaml": text})
    assert result.exit_code
    assert "hunter2" not in result.output


def test_the_example_passes_the_pre_commit_hook_without_its_secret(run, monkeypatch):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    monkeypatch.chdir(ROOT / "configs/research")
    monkeypatch.delenv("EXAMPLE_API_KEY", raising=False)
    result = run([*hook["entry"].split()[1:], *hook["args"], "--strict"])
    assert (result.exit_code, result.stdout.count(": ok: ")) == (0, 5)


def test_the_benchmarks_project(check):
    planted = write_project(Path(), 55)
    assert len(check({}).errors) == planted == 4


def test_the_manuals_transcripts(run, monkeypatch):
    blocks = re.findall(r"(?s)```console\n(.*?)```", (ROOT / "docs/agents.md").read_text())
    assert len(blocks) == 2
    for block in blocks:
        monkeypatch.chdir(ROOT)
        for command, output in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", block):
            program, *arguments = command.split()
            if program == "cd":
                monkeypatch.chdir(*arguments)
            else:
                assert run(arguments).output == output


def test_a_sessions_events_are_not_taken_for_resources(check):
    events = (ROOT / "examples/events.json").read_text()
    files = {"env.json": environment(), "events.json": events, "sessions/1.json": events}
    assert (check(files).status, check(files).passed) == (0, {"env.json": "environment"})
    assert_each_has(check(files, "events.json").notes, "audit --events")


def test_the_repository_passes(run):
    assert run(["check", str(ROOT)]).exit_code == 0


@pytest.mark.parametrize(
    ("name", "text", "status"),
    [
        ("reader.md", "---\ntools: [{type: agent_toolset_20260401, configs: [}]\n---\n", 1),
        ("reader.json", '{"tools": [{"type": "agent_toolset_20260401"},', 1),
        ("prod.yaml", "networking: {type: limited, allowed_hosts: [*.example.com]}", 1),
        ("saved.json", '{"type": "session.updated", "agent": [{"type": "mcp_toolset"', 0),
        ("settings.yaml", "agent: [", 0),
    ],
)
def test_a_broken_file_in_a_folder_fails_if_it_is_plainly_ours(check, name, text, status):
    assert check({"env.json": environment(), name: text}).status == status


def test_a_file_with_tools_is_not_taken_for_an_environment(check):
    checked = check({"a.json": {"name": "a", "tools": ["bash"]}}, "a.json")
    assert_each_has(checked.errors, "an entry of `tools`")


def test_an_agent_too_far_below_a_session_is_checked_by_itself(check):
    files = {f"agents/{n}.json": leading(f"./{n + 1}.json", kind=NESTING) for n in range(3)}
    files |= {"agents/3.json": fetching("example.com"), "env.json": environment()}
    checked = check({**files, "session.json": using("./agents/0.json")})
    assert_each_has(checked.errors, "agents/3.json: web_fetch: allowed_domains entry")


def test_an_environment_is_picked_by_its_path_however_that_is_spelt(check):
    files = {"a.json": environment(name="a"), "b.json": environment(name="b")}
    checked = check({**files, "agent.json": fetching("example.com")}, ".", "--environment=./b.json")
    assert_each_has(checked.errors, 'environment "b"')


@pytest.mark.parametrize(
    "entries",
    [
        ("./b.json", "b.json"),
        ("./b.json", "id_b"),
        ({"type": "self"}, "./a.json"),
        ("id_a", {"type": "self"}),
    ],
)
@pytest.mark.parametrize("kind", ["coordinator", NESTING])
def test_a_delegate_is_a_repeat_however_it_is_spelt(check, entries, kind):
    files = {"a.json": leading(*entries, kind=kind), "b.json": fetching()}
    checked = check({**files, **lock(a="agent", b="agent")})
    assert_each_has(checked.errors, "has already. Keep one.")


def test_one_agent_may_be_both_a_subagent_and_in_workflows(check):
    lead = leading("./b.json", kind=NESTING)
    lead["multiagent"]["subagents"] = {"type": "enabled", "predefined_agents": ["b.json"]}
    assert check({"a.json": lead, "b.json": fetching()}).status == 0


def test_environments_of_one_name_draw_a_warning_only_within_a_folder(check):
    files = dict.fromkeys(["a/one.json", "a/two.json", "b/one.json"], environment())
    assert_each_has(check(files).warnings, 'a/two.json: a/one.json has an environment named "env"')


def test_a_credential_is_checked_in_each_environment_of_its_name(check):
    files = {"a/env.json": environment(), "b/env.json": environment("example.com")}
    checked = check({**files, "vault.json": vault("example.com", environment="env")})
    assert_each_has(checked.warnings, "credential_host_unreachable_error")
