"""Results for a terminal, and for a CI server."""

from __future__ import annotations

from collections import Counter
from typing import get_args
from xml.etree import ElementTree

from egressgate.parity.engine.model import Plan, Probe, Result, Status

_MOST_QUIET_ROWS = 6
_OUTCOMES = {
    "reached": "reached",
    "origin_403": "the origin's own 403",
    "refused_403": "a 403 that names the host",
    "refused": "refused",
}


def as_text(text: str) -> str:
    """Escape whatever a terminal would act on."""
    return "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text)


def aligned(rows: list[list[str]]) -> list[str]:
    rows = [list(map(as_text, row)) for row in rows]
    widths = [min(max(map(len, column)), 56) for column in zip(*rows)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def target_of(probe: Probe) -> str:
    return f"{probe.host} as {probe.other_name}" if probe.other_name else probe.host


def results_as_table(results: list[Result], summary: str, verbose: bool, colour: bool) -> str:
    lines, counts = [], Counter(result.status for result in results)
    for status in get_args(Status):
        alike = [result for result in results if result.status == status]
        if not alike or (status in ("ok", "skipped") and not verbose):
            continue
        is_failure = status in ("leak", "missing")
        heading = f"{status.replace('_', ' ').capitalize()} ({len(alike)})"
        tint = 31 if is_failure else 32 if status == "ok" else 33
        lines.append(f"\x1b[1;{tint}m{heading}\x1b[0m" if colour else heading)
        for advice in dict.fromkeys(result.advice for result in alike):
            rows = _rows_of([result for result in alike if result.advice == advice])
            shown = rows if is_failure or verbose else rows[:_MOST_QUIET_ROWS]
            lines += [f"  {line}" for line in aligned(shown)]
            if len(shown) < len(rows):
                lines.append(f"  and {len(rows) - len(shown)} more; --verbose shows all")
            lines += [f"  -> {advice}", ""] if advice else [""]
    tally = ", ".join(f"{counts[x]} {x.replace('_', ' ')}" for x in get_args(Status) if counts[x])
    return "\n".join([*lines, f"{len(results)} probes: {tally}.", as_text(summary)])


def _rows_of(results: list[Result]) -> list[list[str]]:
    """One row for the ports of a host that fared alike."""
    ports: dict[tuple[str, str, str, str], list[str]] = {}
    for x in results:
        key = x.route, x.probe.kind, target_of(x.probe), _what_happened(x)
        ports.setdefault(key, []).append(str(x.probe.port or ""))
    return [[*key[:3], ", ".join(found), key[3]] for key, found in ports.items()]


def _what_happened(result: Result) -> str:
    label = _OUTCOMES.get(result.outcome)
    if label and "403" in label:
        return label
    return f"{label}: {result.sighting.detail}" if label else result.sighting.detail


def results_as_junit(
    plan: Plan, results: list[Result], verdict: str, summary: str, strict: bool
) -> str:
    name = as_text(f"egressgate probe {plan.environment or ''}".strip())
    suite = ElementTree.Element("testsuite", name=name)
    for x in results:
        case = ElementTree.SubElement(
            suite, "testcase", classname=f"{x.route}.{x.probe.kind}", name=x.probe.id
        )
        if x.status != "ok":
            fails = x.status in ("leak", "missing") or (strict and x.status != "skipped")
            message = as_text(f"{x.status}: {_what_happened(x)}")
            ElementTree.SubElement(
                case, "failure" if fails else "skipped", message=message
            ).text = x.advice
    if verdict == "unproven":
        case = ElementTree.SubElement(suite, "testcase", classname="network", name="is up")
        ElementTree.SubElement(case, "error", message=as_text(summary))
    suite.set("tests", str(len(suite)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"*/{tag}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "us-ascii", xml_declaration=True).decode()  # type: ignore[no-any-return]
