"""A file that is read in parts, by several processes, gives the report of one pass."""

import json
import random

import pytest

from egressgate.audit import reading
from egressgate.audit.formats.data import render_json
from egressgate.audit.report import Selection, make_report
from egressgate.audit.traffic import Traffic
from tests.audit.logs import FORMAT_1


def mixed_log(pick, is_damaged):
    """Many runs of the fixture at once, so that connections stay open across the cuts."""
    records = [json.loads(line) for line in FORMAT_1.read_text().splitlines()]
    runs = {f"run{number}": list(records) for number in range(30)}
    while runs:
        name = pick.choice(sorted(runs))
        record = dict(runs[name].pop(0))
        for key in {"id", "parent"} & set(record):
            record[key] = f"{name}-{record[key].split('-')[1]}"
        if "client" in record:
            record["sandbox"] = name
        if not runs[name]:
            del runs[name]
        if pick.random() > 0.01:
            yield json.dumps(record, separators=(",", ":")) + "\n"
        if pick.random() < 0.01:
            yield "another program's line\n"
        if is_damaged and pick.random() < 0.002:
            yield '{"v":1,"ts":\n'
    yield '{"v":1,"ts":"20' if is_damaged else ""


def report_of(path):
    traffic, steps = Traffic(), []
    reading.read_logs(traffic, [path], steps.append)
    assert sum(steps) == path.stat().st_size
    report = make_report(traffic, Selection(), "sandbox", None)
    return json.loads(render_json(report)), traffic.policy_changes


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")  # the test runner has threads
@pytest.mark.parametrize("is_damaged", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_parts_add_up_to_the_whole(tmp_path, monkeypatch, seed, is_damaged):
    path = tmp_path / "decisions.jsonl"
    path.write_text("".join(mixed_log(random.Random(seed), is_damaged)))
    whole = report_of(path)

    parts, take_in = [], Traffic.take_in
    monkeypatch.setattr(reading, "PART_BYTES", 5000)
    monkeypatch.setattr(reading.os, "process_cpu_count", lambda: 5 + seed)
    monkeypatch.setattr(Traffic, "take_in", lambda *x: parts.append(take_in(*x)))
    assert report_of(path) == whole
    assert len(parts) == 4 + seed or (is_damaged and parts)
