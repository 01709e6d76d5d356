"""Options that several commands share."""

from collections.abc import Callable, Iterable
from typing import Any

import click

from egressgate.files.problems import printable
from egressgate.settings import OPTIONS, Option

type Decorator = Callable[[Callable[..., None]], Callable[..., None]]


class Parsed(click.ParamType[Any]):
    """A value for a function that raises `ValueError`."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(printable(str(error)), param, ctx)


class _Value(Parsed):
    def __init__(self, option: Option) -> None:
        super().__init__(option.metavar, option.parse)
        self._option = option

    def split_envvar_value(self, rv: str) -> list[str]:
        return self._option.split(rv)


def _at_most_once(ctx: click.Context, param: click.Parameter, values: tuple[Any, ...]) -> Any:
    """With click's usual last-one-wins, a second --blocklist would drop the first in silence."""
    if len(values) > 1:
        raise click.BadParameter("it can be given only once")
    return values[0] if values else None


def settings_options(options: Iterable[Option], *, from_variables: bool = True) -> Decorator:
    """Add these of the proxy's options. The command gets them as keywords for `given`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(list(options)):
            command = _as_click_option(option, option.variable if from_variables else None)(command)
        return command

    return decorate


def policy_options(*names: str) -> Decorator:
    """For a policy to compare with. A proxy's variables, as in its container, do not set them."""
    return settings_options((x for x in OPTIONS if x.name in names), from_variables=False)


def _as_click_option(option: Option, variable: str | None) -> Decorator:
    names = ["-c", option.flag] if option.name == "config" else [option.flag]
    if option.is_switch:
        return click.option(*names, envvar=variable, help=option.description, is_flag=True)
    return click.option(
        *names,
        envvar=variable,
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
