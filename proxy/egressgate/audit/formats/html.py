"""One page that loads nothing. Its content security policy admits only its own style and script."""

import base64
import hashlib
from importlib.resources import files
from time import gmtime, strftime

import jinja2

from egressgate.audit.formats import cells
from egressgate.audit.report import Report
from egressgate.audit.timeline import Timeline
from egressgate.audit.times import stamp
from egressgate.files.problems import printable
from egressgate.log.terminal import format_size
from egressgate.words import count

MAX_ROWS = 5000  # more would make sorting in the browser slow
_HEAVIEST = 8


def render(report: Report, timeline: Timeline) -> str:
    style, script, page = (
        files(__package__).joinpath(f"report.{kind}").read_text("utf-8")
        for kind in ("css", "js", "html")
    )
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters.update(size=format_size, commas="{:,}".format)
    moved = [row for row in report.hosts if row.bytes_up or row.bytes_down]
    moved.sort(key=lambda row: row.bytes_up + row.bytes_down, reverse=True)
    return environment.from_string(page).render(
        report=report,
        cells=cells,
        notes=report.notes,
        chart=_chart(report, timeline),
        heaviest=moved[:_HEAVIEST],
        max_rows=MAX_ROWS,
        style=style,
        script=script,
        digest=_digest,
    )


def _chart(report: Report, timeline: Timeline) -> dict[str, object] | None:
    timeline.add_lookups(report.tallies)
    steps = timeline.steps()
    if not steps:
        return None
    start, span = steps[0][0], len(steps) * timeline.width
    shape = "%H:%M:%S" if timeline.width < 60 else "%H:%M" if span <= 86400 else "%b %d %H:%M"
    marks = [(x.timestamp(), stamp(x), policy) for x, policy in report.traffic.policy_changes]
    return {
        "steps": [(strftime(shape, gmtime(second)), counts) for second, counts in steps],
        "peak": max(counts.total() for _, counts in steps),
        "width": _duration(timeline.width),
        "ticks": [strftime(shape, gmtime(start + span * quarter // 4)) for quarter in range(5)],
        "marks": [
            (100 * (second - start) / span, f"Policy {policy} at {cells.clock(ts)}")
            for second, ts, policy in marks
            if 0 <= second - start <= span
        ],
    }


def _duration(seconds: int) -> str:
    units = (86400, "day"), (3600, "hour"), (60, "minute"), (1, "second")
    size, unit = next(pair for pair in units if seconds >= pair[0])
    return unit if seconds == size else count(seconds // size, unit)


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
