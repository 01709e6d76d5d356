"""Examples that need no set-up are run. The others are held to the real commands' options."""

import re
import shlex
import subprocess
from pathlib import Path

import click
import pytest

from egressgate.cli.main import main
from tests.docs.pages import ROOT, blocks, blocks_on
from tests.support.tools import clean_environment, give_up, require

COMMANDS = main.list_commands(None)
CALL = re.compile(r"(?:^|\$ |\$\(|\| |-- )egressgate ([a-z-]+)((?:\\\n|[^\n|)>#&;])*)", re.M)


@pytest.fixture
def shell(tmp_path):
    """Run a script in a folder that has the repository's examples. Gives all that it printed."""
    for name in ("configs", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    variables = clean_environment(tmp_path)
    variables["PATH"] = f"{Path(require('egressgate')).parent}:{variables['PATH']}"

    def shell(script):
        return subprocess.run(
            ["bash", "-c", script],
            cwd=tmp_path,
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ).stdout

    return shell


def check_calls(text):
    """How many calls of egressgate there are. Raises for an unknown command or option."""
    calls = CALL.findall(text)
    for name, rest in calls:
        assert name in COMMANDS
        command = main.get_command(None, name)
        arguments = shlex.split(re.sub(r'"?\$\(.*', "VALUE", rest.replace("\\\n", " ")))
        command.make_parser(click.Context(command, **command.context_settings)).parse_args(
            arguments
        )
    return len(calls)


@pytest.mark.parametrize("block", blocks("sh", "console", containing=CALL.pattern))
def test_a_block_uses_only_options_that_exist(block):
    assert check_calls("\n".join(x for x in block.splitlines() if not x.startswith("egressgate:")))


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_s_help_has_a_valid_example(name):
    example = main.get_command(None, name).help.partition("Example")[2]
    assert f"egressgate {name}" in example
    assert check_calls(re.sub(r"^ +", "", example, flags=re.M))


@pytest.mark.parametrize("block", blocks("console", containing=r"^\$ .*\b(configs|examples)/"))
def test_a_transcript_on_the_example_files_is_what_happens(block, shell):
    if "egressgate run" in block and shell("unshare -Urn true"):
        give_up("user namespaces are not allowed here")
    lines = block.splitlines()
    script = "\n".join(x[2:] for x in lines if x.startswith("$ "))
    assert shell(script).splitlines() == [x for x in lines if not x.startswith("$ ")]


@pytest.mark.parametrize("block", blocks("yaml", containing=r"^(config|credentials):"))
def test_an_environment_or_vault_passes_check(block, shell, tmp_path):
    (tmp_path / "file.yaml").write_text(block)
    assert shell("egressgate check file.yaml >/dev/null; echo $?") == "0\n"


def test_the_readme_s_commands_work_in_turn(shell, tmp_path):
    """All but `serve`, which would not end, and `probe`, which would dial the internet."""
    if shell("unshare -Urn true"):
        give_up("user namespaces are not allowed here")
    (tmp_path / "environment.yaml").write_text(*blocks_on(ROOT / "README.md", "yaml"))
    (tmp_path / "agent.sh").write_text("#!/bin/sh\ncurl -s https://blocked.example.net/\n")
    (tmp_path / "agent.sh").chmod(0o755)
    lines = "".join(blocks_on(ROOT / "README.md", "sh")).splitlines()
    calls = [x for x in lines if re.match("egressgate (?!serve|probe)", x)]
    run, check, explain, audit, suggest = map(shell, calls)
    assert "Host not in allowlist: blocked.example.net" in run
    assert "ok: api-access" in check
    assert explain.startswith("deny")
    assert "blocked.example.net" in audit
    assert "allowed_hosts" in suggest


@pytest.mark.parametrize(
    ("words", "offered"),
    [("egressgate ex", "explain export"), ("egressgate serve --upstream-p", "--upstream-proxy")],
)
def test_bash_completes_commands_and_options(shell, words, offered):
    script = f"""
        eval "$(egressgate completion bash)"
        COMP_WORDS=({words}); COMP_CWORD={words.count(" ")}
        _egressgate_completion egressgate; echo "${{COMPREPLY[@]}}"
    """
    assert shell(script) == f"{offered}\n"
