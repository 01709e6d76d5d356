"""Everything that an audit says, apart from how it is shown."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from egressgate.audit.findings import TITLES, Finding, empty_searches, find, unused_rules
from egressgate.audit.replay import OtherRules, Replay, replay
from egressgate.audit.rows import Row, host_of, make_row, make_rows
from egressgate.audit.session import ErrorRow, SessionFacts
from egressgate.audit.traffic import Tally, Traffic
from egressgate.rules.pattern import Pattern, PatternSet
from egressgate.words import count, some


@dataclass(frozen=True)
class Selection:
    hosts: tuple[Pattern, ...] = ()
    sandboxes: tuple[str, ...] = ()
    only_denied: bool = False
    paths: tuple[str, ...] = ()

    def admits(self, tally: Tally) -> bool:
        if self.sandboxes and tally.sandbox not in self.sandboxes:
            return False
        return self._admits(tally.via, tally.host)

    def admits_error(self, error: ErrorRow) -> bool:
        is_mcp = error.type.startswith("mcp_")
        return not self.sandboxes and self._admits("mcp" if is_mcp else None, error.host or "")

    def _admits(self, via: str | None, name: str) -> bool:
        if self.paths and via not in self.paths:
            return False
        if not self.hosts:
            return True
        host = host_of(name)
        return bool(host and self._patterns.match(host))

    @cached_property
    def _patterns(self) -> PatternSet:
        return PatternSet(self.hosts)


@dataclass(frozen=True)
class Report:
    traffic: Traffic
    tallies: list[Tally]
    by: str
    total: Row
    hosts: list[Row]
    rows: list[Row]
    """Grouped as `by` says."""
    findings: list[Finding]
    replay: Replay | None
    session: SessionFacts | None
    errors: list[ErrorRow]
    notes: list[str]
    """What is wrong with the input."""

    @property
    def refusals(self) -> int:
        """What `--fail-on-denied` counts. An unknown verdict may be a refusal."""
        if self.replay:
            return self.replay.denied + self.replay.unknown
        return self.total.refused + self.total.unknown


def make_report(
    traffic: Traffic,
    selection: Selection,
    by: str,
    other: OtherRules | None,
    session: SessionFacts | None = None,
) -> Report:
    tallies = list(filter(selection.admits, traffic.tallies))
    hosts = make_rows(tallies, "host")
    rows = hosts if by == "host" else make_rows(tallies, by)
    findings = list(find(tallies, hosts))
    if not (selection.hosts or selection.sandboxes):
        if session and "web_search" in (selection.paths or ["web_search"]):
            findings += empty_searches(session)
        if not selection.paths:  # the rest may have used a rule
            findings += unused_rules(traffic.policies.values(), tallies)
    if selection.only_denied:
        hosts, rows = ([row for row in x if row.refused or row.unknown] for x in (hosts, rows))
    return Report(
        traffic=traffic,
        tallies=tallies,
        by=by,
        total=make_row("all", tallies),
        hosts=hosts,
        rows=rows,
        findings=sorted(findings, key=lambda finding: list(TITLES).index(finding.kind)),
        replay=replay(tallies, other) if other else None,
        session=session,
        errors=list(filter(selection.admits_error, session.errors())) if session else [],
        notes=integrity_notes(traffic) + (session.notes() if session else []),
    )


def integrity_notes(traffic: Traffic) -> list[str]:
    """A sentence for each way in which the log is not whole."""
    damage, notes = traffic.damage, []
    kinds = {
        "bad line": damage.bad_lines,
        "torn last line": damage.torn_lines,
        "cut or corrupt compressed file": damage.cut_files,
    }
    if unread := [count(number, kind) for kind, number in kinds.items() if number]:
        notes.append(f"Could not read {' and '.join(unread)}: see {', '.join(damage.places)}.")
    if missing := traffic.ids.missing:
        firsts = [f"{prefix}-{gap.start}" for prefix, gap in islice(traffic.ids.gaps(), 3)]
        examples = f", such as {some(firsts)}" if firsts else ""
        notes.append(f"The ids have a gap: {count(missing, 'decision')} missing{examples}.")
    if repeated := traffic.ids.repeated:
        notes.append(f"{count(repeated, 'decision')} came more than once, and counted each time.")
    if traffic.has_log and not (traffic.records or unread or damage.other_lines):
        notes.append("The log is empty.")
    if damage.other_lines:
        notes.append(f"Skipped {count(damage.other_lines, 'line')} of other output.")
    return notes
