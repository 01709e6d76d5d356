import json

import pytest

ESCAPE = "\x1b]0;title\x07\x9b2J\u202e"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["example.com"], "Give --config FILE"),
        (["-c", "missing.yaml"], "missing.yaml: error: Cannot read"),
        (["-c", "bad.yaml"], "bad.yaml:1: error: "),
        (["-c", "good.yaml", "127.1"], '"127.1" is not a host or URL'),
        (["-c", "good.yaml", "-c", "good.yaml"], "only once"),
        (["--allow-host", "example.com:443"], "contains a port"),
    ],
)
def test_what_cannot_run_exits_2_with_nothing_on_stdout(run, arguments, advice):
    result = run("explain", *arguments, files={"bad.yaml": "type: limted"})
    assert (result.returncode, result.stdout) == (2, "")
    assert advice in result.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["check", f"{ESCAPE}.json", "bad.json"],
        ["explain", "-c", f"{ESCAPE}.json", "--add-host", f"a=fe80::1%{ESCAPE}"],
        ["explain", "-c", "bad.json"],
        ["explain", "-c", "good.yaml", ESCAPE],
    ],
    ids=["check", "rules", "errors", "target"],
)
def test_terminal_escapes_are_shown_and_not_sent(run, arguments):
    files = {
        f"{ESCAPE}.json": json.dumps({"name": ESCAPE}),
        "bad.json": json.dumps({"type": ESCAPE, "allowed_hosts": [f"*{ESCAPE}"], ESCAPE: 1}),
    }
    result = run(*arguments, files=files)
    output = result.stdout + result.stderr
    assert "\\x1b]0;title" in output
    assert output.replace("\n", "").isprintable()


@pytest.mark.parametrize("command", [["check"], ["explain", "api.example.com", "-c"]])
def test_only_the_proxy_imports_mitmproxy(run, command):
    result = run(*command, "good.yaml", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0
    assert "egressgate.rules.policy" in imported
    assert not imported & {"mitmproxy", "asyncio", "idna"}
