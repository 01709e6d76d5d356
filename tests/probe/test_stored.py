"""Stored results and `--compare`. Every release must read format-1.json: never edit it."""

import json
from pathlib import Path

import pytest

from egressgate.parity.engine.model import ProbeError
from egressgate.parity.engine.stored import read_baseline, read_results

FORMAT_1 = Path(__file__).with_name("format-1.json")
LISTED = "https://api.example.com:443"


@pytest.fixture
def changed(tmp_path):
    """A copy of the fixture in which one probe differs."""

    def changed(**fields):
        document = json.loads(FORMAT_1.read_text())
        next(x for x in document["probes"] if x["id"] == LISTED).update(fields)
        (tmp_path / "changed.json").write_text(json.dumps(document))
        return tmp_path / "changed.json"

    return changed


def test_format_1_is_read():
    listed = read_baseline(FORMAT_1)[LISTED]
    assert (listed.outcome, listed.http_status, listed.address) == ("reached", 200, "198.51.100.10")


def test_a_run_still_writes_the_ids_and_fields_of_format_1(probe):
    now = {x["id"]: x for x in probe().probes}
    stored = [x for x in json.loads(FORMAT_1.read_text())["probes"] if x["id"] in now]
    assert {"listed", "canary", "dns", "bare_address"} <= {x["kind"] for x in stored}
    assert all(x.keys() <= now[x["id"]].keys() for x in stored)


@pytest.mark.parametrize(
    ("outcome", "options", "status", "decisive"),
    [
        ("origin_403", ["--strict"], 0, []),
        ("refused", [], 1, [True]),
        ("inconclusive", [], 0, [False]),
        ("inconclusive", ["--strict"], 1, [False]),
    ],
)
def test_compare(offline, changed, outcome, options, status, decisive):
    done = offline("--compare", FORMAT_1, changed(outcome=outcome), "--format=json", *options)
    assert done.returncode == status
    assert [x["is_decisive"] for x in json.loads(done.stdout)["differences"]] == decisive


def test_a_files_text_cannot_act_on_the_terminal(offline, changed):
    shown = offline("--compare", FORMAT_1, changed(id="\x1b]0;title\x07\ud800")).stdout
    assert "\\x1b]0;title\\x07\\ud800" in shown
    assert "2 differences" in shown


def test_runs_with_nothing_in_common_are_not_alike(offline, tmp_path):
    (tmp_path / "empty.json").write_text('{"format": 1, "probes": []}')
    done = offline("--compare", FORMAT_1, "empty.json")
    assert done.returncode == 2
    assert "nothing to compare" in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 2}', "Upgrade"),
        ('{"format": 1, "probes": [{"outcome": "gone"}]}', "not the whole output"),
        ('{"format": 1, "probes": [[]]}', "not the whole output"),
        ('{"format": 1, "probes": [', "cut short: .* line 1"),
        pytest.param("[" * 100_000, "not the whole output", id="nested"),
        ("", "not JSON"),
    ],
)
def test_other_files_are_refused(tmp_path, text, message):
    (tmp_path / "results.json").write_text(text)
    with pytest.raises(ProbeError, match=message):
        read_results(tmp_path / "results.json")
