import json

FILES = {
    "bad.yaml": "type: limited\nallowed_hosts:\n- example.com:443\n- example.com/v1\n",
    "risky.yaml": "type: limited\nallowed_hosts: ['*.github.io']\n",
    "own.yaml": "type: self_hosted\n",
}


def places(result):
    return [": ".join(line.split(": ")[:2]) for line in result.stdout.splitlines()]


def test_a_good_file(run):
    result = run("check", "good.yaml")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == (
        "good.yaml: ok: test is limited to 2 listed hosts and the package managers\n"
    )


def test_errors_are_findings(run):
    result = run("check", "bad.yaml", "good.yaml", files=FILES)
    assert result.returncode == 1
    assert places(result) == ["bad.yaml:3: error", "bad.yaml:4: error", "good.yaml: ok"]


def test_an_unreadable_file_outranks_them_and_stops_nothing(run):
    result = run("check", "missing.yaml", "bad.yaml", files=FILES)
    assert result.returncode == 2
    assert places(result) == ["missing.yaml: error", "bad.yaml:3: error", "bad.yaml:4: error"]


def test_warnings_fail_only_when_strict(run):
    result = run("check", "risky.yaml", files=FILES)
    assert (result.returncode, places(result)) == (0, ["risky.yaml:2: warning", "risky.yaml: ok"])
    result = run("check", "--strict", "risky.yaml", "good.yaml", files=FILES)
    assert (result.returncode, places(result)) == (1, ["risky.yaml:2: warning", "good.yaml: ok"])


def test_json(run):
    result = run("check", "--format", "json", *FILES, files=FILES)
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"]) == (1, False)
    assert [(x["file"], x["line"], x["severity"]) for x in report["problems"]] == [
        ("bad.yaml", 3, "error"),
        ("bad.yaml", 4, "error"),
        ("risky.yaml", 2, "warning"),
        ("own.yaml", 1, "warning"),
    ]
    block = {"type": "limited", "allowed_hosts": ["*.github.io"]}
    assert report["environments"] == [
        {"file": "risky.yaml", "name": None, "type": "cloud", "networking": block},
        {"file": "own.yaml", "name": None, "type": "self_hosted", "networking": None},
    ]
