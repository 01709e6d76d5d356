"""For a CI job's summary."""

import re
from collections.abc import Iterable

from egressgate.audit.formats import cells
from egressgate.audit.report import Report
from egressgate.files.problems import printable

MAX_ROWS = 1000  # GitHub drops a summary that is larger than 1 MiB

# What starts markup, HTML, a bare link or an emoji. An underscore inside a word starts nothing.
_MARKUP = re.compile(
    r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.|:(?=[^\s\d])", re.IGNORECASE
)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;"})


def render(report: Report) -> str:
    lines = ["## Egress audit", "", _text(cells.headline(report))]
    if report.rows:
        columns = cells.columns(report)
        lines += ["", _row(x.title for x in columns)]
        lines.append("|" + "".join("--:|" if x.number else "---|" for x in columns))
        lines += [_row(x.cell(row) for x in columns) for row in report.rows[:MAX_ROWS]]
        lines += _more(len(report.rows) - MAX_ROWS)
    if report.errors:
        lines += ["", "### Session errors", ""]
        lines += [_item(*cells.error_cells(x)) for x in report.errors[: cells.MAX_ERRORS]]
        lines += _more(len(report.errors) - cells.MAX_ERRORS)
    for title, findings, more in cells.findings_by_title(report):
        lines += ["", f"### {title}", ""]
        lines += [_item(x.subject, x.evidence) for x in findings]
        lines += _more(more)
    if report.replay:
        changes = report.replay.changes
        lines += ["", "### Replay", "", cells.replay_headline(changes), ""]
        lines += [
            "- {} **{}**: {}".format(*map(_text, cells.change_cells(x))) for x in changes[:MAX_ROWS]
        ]
        lines += _more(len(changes) - MAX_ROWS)
    if report.notes:
        lines += ["", f"### {cells.notes_title(report)}", ""]
        lines += [f"- {_text(note)}" for note in report.notes]
    return "\n".join(lines) + "\n"


def _item(subject: str, text: str) -> str:
    return f"- **{_text(subject)}**: {_text(text)}"


def _row(texts: Iterable[str]) -> str:
    return f"| {' | '.join(map(_text, texts))} |"


def _more(number: int) -> list[str]:
    return ["", f"And {number:,} more; `--format json` has all."] if number > 0 else []


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)
