"""The names of `import egressgate`, which loads this module when one is first used."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from egressgate.files.policy import load_policy
from egressgate.files.problems import InvalidFile, Problem
from egressgate.rules.events import InvalidEvent
from egressgate.rules.host import InvalidHost
from egressgate.rules.policy import Policy, Verdict
from egressgate.settings import OPTIONS, CannotRun, Settings

__all__ = [
    "CannotRun",
    "InvalidEvent",
    "InvalidFile",
    "InvalidHost",
    "Policy",
    "Problem",
    "Verdict",
    "load",
]


def load(
    path: str | PathLike[str],
    *,
    environment: str | None = None,
    blocklist: str | PathLike[str] | None = None,
    package_hosts: str | PathLike[str] | None = None,
    allow_address: str | Iterable[str] = (),
    add_host: Mapping[str, str] | None = None,
) -> Policy:
    """Read an environment file. The keywords are the proxy's options of the same names.

    Raises `InvalidFile` if a file has errors, or if the environment has no `networking` block.
    """
    settings = Settings(
        config=Path(path),
        environment=environment,
        blocklist=None if blocklist is None else Path(blocklist),
        package_hosts=None if package_hosts is None else Path(package_hosts),
        allow_address=_parse("allow_address", allow_address),
        add_host=_parse("add_host", [f"{name}={to}" for name, to in (add_host or {}).items()]),
    )
    policy, _ = load_policy(settings)
    return policy


def _parse(name: str, values: str | Iterable[str]) -> tuple[Any, ...]:
    parse = next(option.parse for option in OPTIONS if option.name == name)
    try:
        return tuple(map(parse, [values] if isinstance(values, str) else values))
    except ValueError as error:
        raise ValueError(f"`{name}` is not valid: {error}.") from None
