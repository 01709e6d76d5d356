"""Joining a stock mitmdump, mitmweb or mitmproxy from a `-s` script."""

import os
import re
import sys
from collections.abc import Sequence
from typing import Any

from mitmproxy import ctx
from mitmproxy.addonmanager import Loader
from mitmproxy.proxy.mode_specs import ProxyMode

from egressgate.addon.guard import Guard, check_options
from egressgate.files.problems import InvalidFile
from egressgate.gate.keeper import Keeper
from egressgate.gate.service import Service
from egressgate.settings import OPTIONS, CannotRun, Option, Settings

_ONLY_IN_SERVE = ("listen", "transparent", "workers", "admin")
_OPTIONS = [option for option in OPTIONS if option.name not in _ONLY_IN_SERVE]
_FLAG = re.compile("|".join(option.flag + r"\b" for option in _OPTIONS))


def load(loader: Loader) -> None:
    """Put the guard beside mitmproxy's own addons.

    mitmproxy drops a script's addons when the script is broken or deleted, and would go on serving.
    """
    addons: Any = ctx.master.addons
    if addons.get(Guard.name):
        return
    for option in _OPTIONS:
        typespec: Any = (
            Sequence[str] if option.repeats else bool if option.is_switch else str | None
        )
        default: object = [] if option.repeats else False if option.is_switch else None
        loader.add_option(f"egress_{option.name}", typespec, default, option.description)
    addons.chain.insert(addons.chain.index(addons.get("scriptloader")), addons.register(Guard()))


def configure(updated: set[str]) -> None:
    """Start the gate. On failure, exit at once: a logged error would let mitmproxy listen."""
    guard = ctx.master.addons.get(Guard.name)
    if guard.is_started:
        return
    guard.is_started = True  # before we change an option, which calls this hook again
    try:
        check_options()
        settings = _settings()
        if "flow_detail" in ctx.options and not ctx.options.has_changed("flow_detail"):
            ctx.options.flow_detail = 0  # mitmdump would print each URL, secrets and all
        guard.keeper = keeper = Keeper(settings, is_exposed=_is_exposed(), insist=False)
        guard.guard(service := Service(keeper.brief, keeper.writer))
        keeper.announce()
        keeper.follow(service)
    except (InvalidFile, CannotRun) as error:
        message = _FLAG.sub(lambda flag: "egress_" + flag[0][2:].replace("-", "_"), str(error))
        sys.exit(f"egressgate cannot start:\n{message}")


def running() -> None:
    """If the script is added to a mitmproxy that is running, only the script is told."""
    ctx.master.addons.get(Guard.name).running()


def _settings() -> Settings:
    known = {f"egress_{option.name}" for option in _OPTIONS}
    for name in ctx.options.deferred:  # mitmproxy would ignore a misspelt option in silence
        if name.startswith("egress") and name not in known:
            raise CannotRun(f"There is no option {name}. There are: {', '.join(sorted(known))}.")
    values = {x.name: value for x in _OPTIONS if (value := _value(x)) is not None}
    if "console_layout" in ctx.options and "log" not in values:
        raise CannotRun("mitmproxy's screen cannot share stdout with the log. Give --log FILE.")
    return Settings(**values)


def _value(option: Option) -> Any:
    given = getattr(ctx.options, f"egress_{option.name}")
    if given is True:
        return True
    if given or given == "":
        texts = given if option.repeats else [given]
    elif variable := os.environ.get(option.variable):
        texts = option.split(variable)
    else:
        return None
    try:
        values = tuple(map(option.parse, texts))
    except ValueError as error:
        raise CannotRun(f"Invalid value for {option.flag}: {error}") from None
    return values if option.repeats else values[0]


def _is_exposed() -> bool:
    hosts = (
        ProxyMode.parse(spec).listen_host(ctx.options.listen_host) for spec in ctx.options.mode
    )
    return not all(
        host == "localhost" or host == "::1" or host.startswith("127.") for host in hosts
    )
