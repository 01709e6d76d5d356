"""Records as lines for a person to read."""

import click

from egressgate.files.problems import printable
from egressgate.log.records import CloseRecord, DecisionRecord, PolicyRecord, Record
from egressgate.rules.host import format_authority


def readable_lines(records: list[Record], *, colour: bool) -> bytes:
    text = "".join(map(_line, records))
    return (text if colour else click.unstyle(text)).encode()


def _line(record: Record) -> str:
    match record:
        case PolicyRecord():
            label, tint, subject, notes = _policy(record)
        case DecisionRecord():
            label, tint, subject, notes = _decision(record)
        case CloseRecord():
            label, tint, subject, notes = _close(record)
    time = click.style(record.ts[11:19], dim=True)
    remarks = click.style(printable(", ".join(filter(None, notes))), dim=True)
    return f"{time} {click.style(f'{label:6}', tint, bold=True)} {printable(subject)}  {remarks}\n"


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


type _Parts = tuple[str, str | None, str, list[str | None]]


def _policy(record: PolicyRecord) -> _Parts:
    hosts = record.networking.get("allowed_hosts")
    return (
        "policy",
        "cyan",
        record.environment or record.policy,
        [
            str(record.networking["type"]),
            f"{len(hosts):,} listed" if isinstance(hosts, list) else None,
            "package managers" if record.networking.get("allow_package_managers") else None,
            "report only" if record.report_only else None,
        ],
    )


def _decision(record: DecisionRecord) -> _Parts:
    label, tint = ("allow", "green") if record.decision == "allow" else ("deny", "red")
    if not record.enforced:
        label, tint = "report", "yellow"
    target = record.host and format_authority(record.host, record.port)
    subject = " ".join(filter(None, [record.method or record.kind, target]))
    cause = " ".join(filter(None, [record.reason, record.rule, record.address]))
    return (
        label,
        tint,
        subject,
        [cause, record.detail, _using(record), f"from {record.sandbox or record.client}"],
    )


def _close(record: CloseRecord) -> _Parts:
    return (
        "failed" if record.error else "close",
        "magenta" if record.error else None,
        record.host,
        [
            record.error,
            f"status {record.status}" if record.status else None,
            f"{format_size(record.bytes_up)} up",
            f"{format_size(record.bytes_down)} down",
            f"{record.duration_ms:,} ms",
            _using(record),
            record.detail,
        ],
    )


def _using(record: DecisionRecord | CloseRecord) -> str | None:
    return f"with {' and '.join(record.credentials)}" if record.credentials else None
