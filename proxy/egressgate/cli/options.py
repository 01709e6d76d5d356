"""Options that several commands share."""

from collections.abc import Callable, Iterable
from typing import Any

import click

from egressgate.files.problems import printable
from egressgate.settings import Option

type Decorator = Callable[[Callable[..., None]], Callable[..., None]]


class _Value(click.ParamType[Any]):
    def __init__(self, option: Option) -> None:
        self.name = option.metavar
        self._option = option

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._option.parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(printable(str(error)), param, ctx)

    def split_envvar_value(self, rv: str) -> list[str]:
        return self._option.split(rv)


def _at_most_once(ctx: click.Context, param: click.Parameter, values: tuple[Any, ...]) -> Any:
    """With click's usual last-one-wins, a second --blocklist would drop the first in silence."""
    if len(values) > 1:
        raise click.BadParameter("it can be given only once")
    return values[0] if values else None


def settings_options(options: Iterable[Option]) -> Decorator:
    """Add these of the proxy's options. The command gets them as keywords for `given`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(list(options)):
            command = _as_click_option(option)(command)
        return command

    return decorate


def _as_click_option(option: Option) -> Decorator:
    names = ["-c", option.flag] if option.name == "config" else [option.flag]
    if option.is_switch:
        return click.option(*names, envvar=option.variable, help=option.description, is_flag=True)
    return click.option(
        *names,
        envvar=option.variable,
        help=option.description + (" Repeatable." if option.repeats else ""),
        type=_Value(option),
        metavar=option.metavar,
        multiple=True,
        callback=None if option.repeats else _at_most_once,
    )


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def format_option(*formats: str) -> Decorator:
    """`--format`, whose default is the first."""
    choice = click.Choice(formats)
    return click.option("--format", "output", type=choice, default=formats[0], help="How to print.")
