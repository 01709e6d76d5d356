import json

OWN = {"own.yaml": "name: own\nconfig: {type: self_hosted}\n"}


def test_allowed_targets(run):
    result = run("explain", "-c", "good.yaml", "https://a.cdn.example.com/x", "crates.io:443")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [
        'allow  a.cdn.example.com matches "*.cdn.example.com" in allowed_hosts (allowed_host)',
        "allow  crates.io is on the package-manager list (package_manager)",
    ]


def test_a_refusal_shows_the_near_miss_and_the_line_to_add(run):
    result = run("explain", "-c", "good.yaml", "cdn.example.com", "api.example.com")
    verdict, hint, fix, _ = result.stdout.splitlines()
    assert result.returncode == 1
    assert verdict == "deny   cdn.example.com is not in allowed_hosts (host_not_allowed)"
    assert "covers subdomains only" in hint
    assert fix.endswith('- "cdn.example.com"')


def test_json(run):
    options = ["--allow-host", "localhost", "--blocklist", "no.txt", "--format", "json"]
    targets = ["API.example.com", "crates.io", "localhost", "golang.org"]
    result = run("explain", "-c", "good.yaml", *options, *targets, files={"no.txt": "crates.io"})
    first, *others = json.loads(result.stdout)["targets"]
    assert result.returncode == 1
    assert result.stderr.startswith("--allow-host: warning: ")
    assert first == {
        "target": "API.example.com",
        "host": "api.example.com",
        "allowed": True,
        "reason": "allowed_host",
        "rule": "api.example.com",
        "hint": None,
        "fix": None,
    }
    assert [x["reason"] for x in others] == ["blocklisted", "private_dest_ip", "host_not_allowed"]


def test_without_a_target_every_rule_is_listed(run):
    command = ["explain", "-c", "good.yaml", "--allow-address", "10.0.0.0/8"]
    title, *lines = run(*command).stdout.splitlines()
    rules = json.loads(run(*command, "--format", "json").stdout)["rules"]
    assert title == "test is limited."
    assert [line.split(maxsplit=2) for line in lines] == [list(x.values()) for x in rules]
    assert [x["reason"] for x in rules] == [
        *["allowed_host"] * 2,
        *["package_manager"] * 36,
        *["host_not_allowed", "allow_address", "private_dest_ip"],
    ]


def test_without_networking_the_answer_is_the_apis(run):
    result = run("explain", "-c", "a.yaml", "example.net", files={"a.yaml": "name: a"})
    assert (result.returncode, result.stdout.split()[-1]) == (0, "(unrestricted)")
    assert result.stderr.startswith("a.yaml:1: warning: There is no `networking`")


def test_a_self_hosted_environment_gets_no_verdict(run):
    result = run("explain", "-c", "own.yaml", "example.net", "localhost", files=OWN)
    assert result.returncode == 0
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["n/a", "n/a"]
    assert "self-hosted" in result.stderr
    assert "your own network decides" in run("explain", "-c", "own.yaml").stdout
    report = json.loads(run("explain", "-c", "own.yaml", "--format", "json", "example.net").stdout)
    assert [(x["allowed"], x["reason"]) for x in report["targets"]] == [(None, "self_hosted")]
