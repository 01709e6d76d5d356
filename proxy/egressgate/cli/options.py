"""Options that several commands share."""

import re
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import click
from click.shell_completion import CompletionItem

from egressgate.files.problems import printable
from egressgate.rules.host import format_authority
from egressgate.rules.upstream import parse_upstream
from egressgate.settings import OPTIONS, Option, Settings, reachable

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

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        is_path = self.name in ("FILE", "DIR")
        return [CompletionItem(incomplete, type=self.name.lower())] if is_path else []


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
        both = f"{option.flag}/--no-{option.flag[2:]}" if option.default is None else option.flag
        return click.option(
            both, envvar=variable, help=option.description, is_flag=True, default=option.default
        )
    return click.option(
        *names,
        envvar=variable,
        help=option.description + (" Repeatable." if option.repeats else ""),
        type=_Value(option),
        metavar=option.metavar,
        multiple=True,
        callback=None if option.repeats else _at_most_once,
    )


def proxy_url_options(command: Callable[..., None]) -> Callable[..., None]:
    """Where a sandbox finds the proxy. The command gets the URL as `proxy`."""

    @wraps(command)
    def with_url(proxy: str | None, listen: tuple[str, int] | None, **values: Any) -> None:
        if not proxy and listen and not listen[1]:
            raise click.UsageError("Port 0 is chosen as the proxy starts. Give --proxy URL.")
        command(proxy=proxy or f"http://{reachable(*listen or Settings().listen)}", **values)

    about = "The proxy, as the sandbox reaches it. Default: where it listens."
    add_proxy = click.option("--proxy", type=Parsed("URL", _proxy_url), help=about)
    return add_proxy(settings_options(x for x in OPTIONS if x.name == "listen")(with_url))


def _proxy_url(text: str) -> str:
    address = parse_upstream(text)
    login = text.rpartition("@")[0].rpartition("//")[2]
    if not re.fullmatch(r"[\w.~%:!$&()*+,;=-]*", login, re.ASCII):
        raise ValueError("percent-encode the user and the password")
    return f"http://{login + '@' if login else ''}{format_authority(address.host, address.port)}"


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def format_option(*formats: str) -> Decorator:
    """`--format`, whose default is the first."""
    choice = click.Choice(formats)
    return click.option("--format", "output", type=choice, default=formats[0], help="How to print.")
