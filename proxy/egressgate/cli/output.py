"""Printing results and problems."""

import json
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
