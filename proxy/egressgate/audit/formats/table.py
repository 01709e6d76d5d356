"""For a terminal."""

import click

from egressgate.audit.formats import cells
from egressgate.audit.report import Report
from egressgate.files.problems import printable

_MAX_PADDING = 48  # a longer cell sticks out, rather than pushing its whole column away


def render(report: Report, most_rows: int | None = None) -> str:
    lines = [click.style(printable(cells.headline(report)), bold=True)]
    if report.rows:
        lines += ["", *_table(report, most_rows)]
    if report.errors:
        lines += ["", click.style("Session errors", "red", bold=True)]
        lines += [_item(*cells.error_cells(x)) for x in report.errors[: cells.MAX_ERRORS]]
        lines += _more(len(report.errors) - cells.MAX_ERRORS)
    for title, findings, more in cells.findings_by_title(report):
        lines += ["", click.style(title, "yellow", bold=True)]
        lines += [_item(x.subject, x.evidence) for x in findings]
        lines += _more(more)
    if report.replay:
        lines += ["", click.style(cells.replay_headline(report.replay.changes), bold=True)]
        for change in report.replay.changes:
            label, host, detail = map(printable, cells.change_cells(change))
            tint = "green" if change.now == "allow" else "red"
            lines.append(f"  {click.style(f'{label:11}', tint)}  {host}: {detail}")
    return "\n".join(lines) + "\n"


def _item(subject: str, text: str) -> str:
    return f"  {click.style(printable(subject), bold=True)}: {printable(text)}"


def _more(number: int) -> list[str]:
    return [f"  and {number:,} more; --format json has all"] if number > 0 else []


def _table(report: Report, most_rows: int | None) -> list[str]:
    columns, rows = cells.columns(report), report.rows[:most_rows]
    texts = [
        [x.title for x in columns],
        *([printable(x.cell(row)) for x in columns] for row in rows),
    ]
    widths = [min(max(map(len, column)), _MAX_PADDING) for column in zip(*texts, strict=True)]
    layout = "  ".join(
        f"{{:{'>' if x.number else '<'}{width}}}" for x, width in zip(columns, widths, strict=True)
    )
    head, *body = (layout.format(*line).rstrip() for line in texts)
    lines = [click.style(head, dim=True)]
    for row, line in zip(rows, body, strict=True):
        is_plain = not (row.refused or row.unknown)
        lines.append(line if is_plain else click.style(line, "red" if row.denied else "yellow"))
    if hidden := len(report.rows) - len(rows):
        lines.append(click.style(f"and {hidden:,} more", dim=True))
    return lines
