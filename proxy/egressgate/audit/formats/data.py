"""For programs and spreadsheets."""

import csv
import io
import json
import re
from dataclasses import asdict
from typing import Any

import msgspec

from egressgate.audit.report import Report
from egressgate.audit.rows import Row
from egressgate.files.problems import printable

_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+@-])")


def render_json(report: Report) -> str:
    traffic, total = report.traffic, _fields(report.total, "all")
    del total["all"]
    document = {
        "hosts": [_fields(row, "host") for row in report.hosts],
        "total": total | {"hosts": len(report.total.hosts)},
        "findings": msgspec.to_builtins(report.findings),
        "log": {
            "records": traffic.records,
            **asdict(traffic.damage),
            "missing_decisions": traffic.ids.missing,
            "repeated_decisions": traffic.ids.repeated,
        },
    }
    if report.by != "host":
        document |= {"by": report.by, "groups": [_fields(row, report.by) for row in report.rows]}
    if report.replay:
        document["replay"] = msgspec.to_builtins(report.replay)
    # The standard encoder escapes all that a terminal could act on; msgspec's indents quickly.
    return msgspec.json.format(json.dumps(document), indent=2) + "\n"


def render_csv(report: Report) -> str:
    names = list(_fields(report.total, report.by))
    changes = {x.host: x.now for x in report.replay.changes} if report.replay else None
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    has_replay = changes is not None and report.by == "host"
    writer.writerow([*names, "now"] if has_replay else names)
    for row in report.rows:
        now = [(changes or {}).get(row.name, "")] if has_replay else []
        writer.writerow([*map(_csv_cell, _fields(row, report.by).values()), *now])
    return text.getvalue()


def _fields(row: Row, by: str) -> dict[str, Any]:
    fields = msgspec.structs.asdict(row)
    if by == "host":
        del fields["hosts"]
    return {by: fields.pop("name"), **fields}


def _csv_cell(value: object) -> object:
    if isinstance(value, int):
        return value
    text = printable(" ".join(map(str, value)) if isinstance(value, list) else str(value))
    # A spreadsheet would run these as a formula. Some split cells at a semicolon.
    return _FORMULA.sub(r"\1'", text)
