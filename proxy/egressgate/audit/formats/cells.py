"""The words and cells that the formats for people share. They are plain text, not yet escaped."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from egressgate.audit.findings import TITLES, Finding
from egressgate.audit.replay import Change
from egressgate.audit.report import Report
from egressgate.audit.rows import Row
from egressgate.audit.session import ErrorRow
from egressgate.audit.traffic import SANDBOX
from egressgate.log.terminal import format_size
from egressgate.words import count, some

MAX_FINDINGS_OF_A_KIND = 10
MAX_ERRORS = 20
MAX_MESSAGE = 300


class Column(NamedTuple):
    title: str
    cell: Callable[[Row], str]
    number: Callable[[Row], int] | None = None
    """What it sorts by, if it is a number."""


def columns(report: Report) -> list[Column]:
    def counter(title: str, number: Callable[[Row], int]) -> Column:
        return Column(title, lambda row: f"{number(row):,}" if number(row) else "-", number)

    def size(title: str, number: Callable[[Row], int]) -> Column:
        return Column(title, lambda row: format_size(number(row)) if number(row) else "-", number)

    def time(timestamp: str) -> str:
        return timestamp[11:19] if is_one_day else clock(timestamp)

    total = report.total
    is_one_day = total.first_seen[:10] == total.last_seen[:10]
    has_paths = total.via != [SANDBOX] and report.by != "via"
    has_log = report.traffic.has_log  # events have no rules, sizes or sandboxes
    has_sandboxes = has_log and report.by != "sandbox"
    every = [
        Column(report.by.capitalize(), lambda row: row.name),
        counter("Hosts", lambda row: len(row.hosts)) if report.by != "host" else None,
        Column("Via", _paths) if has_paths else None,
        counter("Allowed", lambda row: row.allowed),
        counter("Denied", lambda row: row.denied),
        counter("Would deny", lambda row: row.would_deny) if total.would_deny else None,
        counter("Unknown", lambda row: row.unknown) if total.unknown else None,
        counter("Lookups", lambda row: row.lookups) if total.lookups else None,
        Column("Reason", lambda row: some(row.reasons, 2)),
        Column("Rule", lambda row: some(row.rules, 2)) if has_log and report.by != "rule" else None,
        Column("Ports", _ports),
        size("Up", lambda row: row.bytes_up) if has_log else None,
        size("Down", lambda row: row.bytes_down) if has_log else None,
        Column("Credentials", lambda row: some(row.credentials, 2)) if total.credentials else None,
        Column("First seen", lambda row: time(row.first_seen)),
        Column("Last seen", lambda row: time(row.last_seen)),
        Column("Sandboxes", lambda row: some(row.sandboxes, 2)) if has_sandboxes else None,
    ]
    return [column for column in every if column]


def _paths(row: Row) -> str:
    is_mixed = len(row.via) > 1
    return ", ".join(f"{x} (refused)" if is_mixed and x in row.refused_via else x for x in row.via)


def _ports(row: Row) -> str:
    if row.kinds == ["dns"] and not row.ports:
        return "lookup only"
    return some([*row.ports, *(f"{port}/udp" for port in row.udp_ports)])


def clock(timestamp: str) -> str:
    return timestamp[:19].replace("T", " ")


def period(report: Report) -> str:
    first, last = clock(report.total.first_seen), clock(report.total.last_seen)
    return f"{first} to {last[11:] if first[:10] == last[:10] else last} UTC" if first else ""


def headline(report: Report) -> str:
    total = report.total
    if not total.hosts:
        return "No attempts."
    counts = f"{total.allowed:,} allowed, {total.denied:,} denied"
    if total.would_deny:
        counts += f", {total.would_deny:,} let through by --report-only"
    if total.unknown:
        counts += f", {total.unknown:,} unknown"
    attempts = count(total.allowed + total.refused + total.unknown, "attempt")
    when = f" {period(report)}." if total.first_seen else ""
    return f"{attempts} on {count(len(total.hosts), 'host')}: {counts}.{when}"


def error_cells(error: ErrorRow) -> tuple[str, str]:
    """What failed, and the rest."""
    subject = " ".join(filter(None, [error.type, error.subject, error.host and f"({error.host})"]))
    message = error.message[:MAX_MESSAGE] + ("…" if error.message[MAX_MESSAGE:] else "")
    last = f", last at {clock(error.last_seen)}" if error.last_seen else ""
    return subject, f"{message} ({count(error.count, 'time')}{last})".lstrip()


def notes_title(report: Report) -> str:
    if not report.session:
        return "The log itself"
    return (
        "The log and the events themselves" if report.traffic.has_log else "The events themselves"
    )


def findings_by_title(report: Report) -> Iterator[tuple[str, list[Finding], int]]:
    """Each kind's title, its first few findings, and how many more there are."""
    for kind, alike in groupby(report.findings, key=lambda finding: finding.kind):
        found = list(alike)
        shown = found[:MAX_FINDINGS_OF_A_KIND]
        yield TITLES[kind], shown, len(found) - len(shown)


def replay_headline(changes: list[Change]) -> str:
    if not changes:
        return "Under the other policy, no verdict would change."
    hosts = count(len({x.host for x in changes}), "host")
    return f"Under the other policy, the verdict on {hosts} would change."


def change_cells(change: Change) -> tuple[str, str, str]:
    cause = f"{change.reason} {change.rule or ''}".strip()
    label = "now allowed" if change.now == "allow" else "now denied"
    path = "" if change.via == SANDBOX else f" via {change.via}"
    return label, change.host, f"{count(change.attempts, 'attempt')}{path}; {cause}"
