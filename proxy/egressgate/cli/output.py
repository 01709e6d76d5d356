"""Printing results and messages."""

import json
import logging
import os
import select
import sys
from collections.abc import Iterable

import click

from egressgate.files.problems import Problem, printable


def echo_problems(problems: Iterable[Problem], *, err: bool = False) -> None:
    lines = [
        f"{click.style(x.place + ':', bold=True)} "
        f"{click.style(x.severity + ':', 'red' if x.severity == 'error' else 'yellow', bold=True)} "
        f"{printable(x.message)}"
        for x in problems
    ]
    if lines:
        click.echo("\n".join(lines), err=err)


def echo_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


class _Messages(logging.Handler):
    """Writes to stderr, but never lets a reader that has stalled hold up the proxy."""

    def emit(self, record: logging.LogRecord) -> None:
        data = f"{self.format(record)}\n".encode(errors="backslashreplace")
        try:
            while data and select.select((), (sys.stderr,), (), 0.05)[1]:
                data = data[os.write(sys.stderr.fileno(), data[: select.PIPE_BUF]) :]
        except OSError:
            pass  # there is nowhere left to complain


def show_messages() -> None:
    """Send our own messages, and anyone's errors, to stderr."""
    logging.basicConfig(level=logging.ERROR, format="%(message)s", handlers=[_Messages()])
    logging.getLogger("egressgate").setLevel(logging.INFO)
