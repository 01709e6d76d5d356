"""What the commands that read logs share: choosing records, and reading them with progress."""

import os
import re
import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from egressgate.audit.reading import read_logs
from egressgate.audit.report import integrity_notes
from egressgate.audit.traffic import Traffic
from egressgate.cli.options import Parsed
from egressgate.files.problems import printable
from egressgate.log.sources import STDIN, find_logs
from egressgate.settings import CannotRun, parse_entry

_AGO = re.compile(r"(\d{1,6})([smhdw])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_PROGRESS_FROM = 100 * 1024 * 1024  # bytes; less is read before a bar could be seen


def _parse_time(text: str) -> datetime:
    try:
        if ago := _AGO.fullmatch(text):
            time = datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        else:
            time = datetime.fromisoformat(text)
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except ValueError, OverflowError:
        raise ValueError(
            "write 2027-01-02, 2027-01-02T10:00, or a time ago: 30s, 15m, 2h, 7d"
        ) from None


def log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `logs`, `hosts`, `sandboxes`, `since` and `until`."""
    time, pattern = Parsed("TIME", _parse_time), Parsed("PATTERN", parse_entry)
    for decorate in reversed(
        [
            click.argument(
                "logs",
                metavar="LOG...",
                nargs=-1,
                type=click.Path(path_type=Path, allow_dash=True, readable=False),
            ),
            click.option(
                "--host",
                "hosts",
                type=pattern,
                multiple=True,
                help="Only this host, or *.domain. Repeatable.",
            ),
            click.option(
                "--sandbox",
                "sandboxes",
                metavar="NAME",
                multiple=True,
                help="Only this sandbox or client address. Repeatable.",
            ),
            click.option(
                "--since",
                type=time,
                help="From this time: ISO 8601, UTC by default, or 2h, 7d ago.",
            ),
            click.option("--until", type=time, help="Before this time."),
        ]
    ):
        command = decorate(command)
    return command


def log_paths(logs: tuple[Path, ...]) -> list[Path]:
    if not logs and os.isatty(0):
        raise click.UsageError("Name a log file or folder, or pipe a log in.")
    return list(logs) or [STDIN]


def read_into(traffic: Traffic, paths: list[Path]) -> None:
    found = find_logs(paths).values()
    size = sum(size for _, size in found)
    weight = sum(size * (10 if path.suffix == ".gz" else 1) for path, size in found)
    is_hidden = weight < _PROGRESS_FROM or not sys.stderr.isatty()
    with click.progressbar(
        length=size,
        label="Reading",
        file=sys.stderr,
        hidden=is_hidden,
        update_min_steps=size // 200,
    ) as bar:
        read_logs(traffic, (path for path, _ in found), bar.update)
    require_records(traffic)


def require_records(traffic: Traffic) -> None:
    """Input that is all unreadable must not pass for a log in which nothing was refused."""
    if not traffic.records and (traffic.damage.other_lines or traffic.damage.bad_lines):
        echo_notes(integrity_notes(traffic))
        raise CannotRun(
            "There is no decision record in this input. "
            "Give the proxy's log as it was written, one JSON object a line. "
            "A session's events go to `egressgate audit --events`."
        )


def echo_notes(notes: list[str]) -> None:
    for note in notes:
        click.echo(f"{click.style('warning:', 'yellow', bold=True)} {printable(note)}", err=True)
