"""For programs and spreadsheets."""

import csv
import io
import json
import re
from collections import defaultdict
from dataclasses import asdict
from typing import Any

import msgspec

from egressgate.audit.report import Report
from egressgate.audit.rows import Row
from egressgate.audit.session import ErrorRow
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
    if session := report.session:
        document["session_errors"] = msgspec.to_builtins(report.errors)
        document["events"] = {
            "read": session.export.total,
            "unreadable": session.export.unreadable,
            "repeated": session.export.repeated,
            "warnings": session.notes(),
        }
    if report.replay:
        document["replay"] = msgspec.to_builtins(report.replay)
    # The standard encoder escapes all that a terminal could act on; msgspec's indents quickly.
    try:
        return msgspec.json.format(json.dumps(document), indent=2) + "\n"
    except msgspec.DecodeError:  # an event held half of a surrogate pair
        return json.dumps(document, indent=2) + "\n"


def render_csv(report: Report) -> str:
    names = list(_fields(report.total, report.by))
    rows = [_fields(row, report.by) for row in report.rows]
    if report.replay and report.by == "host":
        names.append("now")
        now: dict[str, set[str]] = defaultdict(set)
        for change in report.replay.changes:
            now[change.host].add(change.now)
        rows = [row | {"now": sorted(now[row["host"]])} for row in rows]
    if report.session:
        names += ["error", "error_subject", "error_host", "error_message", "error_count"]
        rows += [_error_fields(error) for error in report.errors]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(names)
    writer.writerows([_csv_cell(row.get(name, "")) for name in names] for row in rows)
    return text.getvalue()


def _error_fields(error: ErrorRow) -> dict[str, Any]:
    return {
        "first_seen": error.first_seen,
        "last_seen": error.last_seen,
        "error": error.type,
        "error_subject": error.subject or "",
        "error_host": error.host or "",
        "error_message": error.message,
        "error_count": error.count,
    }


def _fields(row: Row, by: str) -> dict[str, Any]:
    fields = msgspec.structs.asdict(row)
    if by == "host":
        del fields["hosts"]
    elif by == "via":
        del fields["via"]
    return {by: fields.pop("name"), **fields}


def _csv_cell(value: object) -> object:
    if isinstance(value, int):
        return value
    text = printable(" ".join(map(str, value)) if isinstance(value, list) else str(value))
    # A spreadsheet would run these as a formula. Some split cells at a semicolon.
    return _FORMULA.sub(r"\1'", text)
