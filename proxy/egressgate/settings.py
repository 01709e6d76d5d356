"""The proxy's options, defined once.

Each field of `Settings` is `--its-name` on the command line, `EGRESSGATE_ITS_NAME` in the
environment, and `egress_its_name` in stock mitmproxy.
"""

import json
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any

from egressgate.rules.address import Network, parse_address
from egressgate.rules.host import Host, format_authority, parse_authority, parse_host, to_ascii
from egressgate.rules.pattern import InvalidPattern, Pattern, parse_pattern
from egressgate.rules.upstream import Upstream, parse_upstream

_PREFIX = "EGRESSGATE_"


class CannotRun(Exception):
    """The options or the machine do not let us start. The message says what to change."""


@dataclass(frozen=True)
class Option:
    name: str
    default: Any
    metavar: str
    parse: Callable[[str], Any]  # raises ValueError
    description: str
    affects_verdicts: bool

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return _PREFIX + self.name.upper()

    @property
    def repeats(self) -> bool:
        return isinstance(self.default, tuple) and not self.default

    @property
    def is_switch(self) -> bool:
        return self.parse is _switch

    def split(self, variable: str) -> list[str]:
        """The values in an environment variable."""
        return variable.replace(",", " ").split() if self.repeats else [variable]


def _about(
    metavar: str, parse: Callable[[str], Any], description: str, *, policy: bool = False
) -> dict[str, Any]:
    return {
        "metavar": metavar,
        "parse": parse,
        "description": description,
        "affects_verdicts": policy,
    }


def _path(text: str) -> Path:
    if not text:
        raise ValueError("the path is empty")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib's raises for an unknown user)


def parse_entry(text: str) -> Pattern:
    try:
        return parse_pattern(text)
    except InvalidPattern as error:
        raise ValueError(f"{json.dumps(text)} {error}") from None


def _network(text: str) -> Network:
    """`10.0.0.5/8` is an error: it could mean one address, or sixteen million."""
    return ip_network(text)


def _listen(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isdecimal() and int(port) < 65536):
        raise ValueError("write HOST:PORT, such as 127.0.0.1:3128")
    return "127.0.0.1" if host in ("", "localhost") else str(ip_address(host.strip("[]"))), int(
        port
    )


def _pin(text: str) -> tuple[Host, str]:
    name, equals, address = text.partition("=")
    if not equals:
        raise ValueError("write NAME=ADDRESS, such as db.example.com=10.0.0.5")
    return parse_host(to_ascii(name)), str(parse_address(address.strip("[]")))


def _host_and_port(text: str) -> tuple[Host, int]:
    name, colon, rest = text.partition(":")
    host, port = parse_authority(to_ascii(name) + colon + rest)
    if port is None:
        raise ValueError("write HOST:PORT, such as git.example.com:22")
    return host, port


def _server(text: str) -> str:
    host, port = parse_authority(text)
    return format_authority(str(ip_address(host)), port or 53)


def _seconds(text: str) -> float:
    if not 0 < (seconds := float(text)) < math.inf:
        raise ValueError("write a number of seconds above 0")
    return seconds


def _workers(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 256):
        raise ValueError("write a number from 1 to 256")
    return int(text)


def _range(text: str) -> tuple[Network, str]:
    network, _, environment = text.partition("=")
    if not environment:
        raise ValueError("write CIDR=ENVIRONMENT, such as 10.4.0.0/16=builds")
    return _network(network), environment


def reachable(host: str, port: int) -> str:
    """An address that we listen on, as a client on this machine would dial it."""
    return format_authority({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port)


def state_folder() -> Path:
    """Where the CA and the logs of runs are kept, by the XDG Base Directory Specification."""
    return _path(os.environ.get("XDG_STATE_HOME") or "~/.local/state") / "egressgate"


def _switch(text: str) -> bool:
    if text.lower() not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError("write true or false")
    return text.lower() in ("1", "true", "yes", "on")


@dataclass(frozen=True, kw_only=True)
class Settings:
    config: Path | None = field(
        default=None,
        metadata=_about("FILE", _path, "The environment: YAML, JSON or Markdown.", policy=True),
    )
    environment: str | None = field(
        default=None,
        metadata=_about("NAME", str, "Which one, if the file holds several.", policy=True),
    )
    allow_host: tuple[Pattern, ...] = field(
        default=(),
        metadata=_about(
            "PATTERN", parse_entry, "One more entry; enough without a file.", policy=True
        ),
    )
    blocklist: Path | None = field(
        default=None,
        metadata=_about(
            "FILE", _path, "Patterns to refuse whatever the environment says.", policy=True
        ),
    )
    package_hosts: Path | None = field(
        default=None,
        metadata=_about("FILE", _path, "Replace the built-in package-manager list.", policy=True),
    )
    allow_address: tuple[Network, ...] = field(
        default=(),
        metadata=_about(
            "CIDR", _network, "Let allowed names resolve into this private range.", policy=True
        ),
    )
    add_host: tuple[tuple[Host, str], ...] = field(
        default=(),
        metadata=_about(
            "NAME=ADDRESS",
            _pin,
            "Pin a name to an address. It still has to be listed.",
            policy=True,
        ),
    )
    allow_tcp: tuple[tuple[Host, int], ...] = field(
        default=(),
        metadata=_about(
            "HOST:PORT",
            _host_and_port,
            "Let other protocols through to this allowed host and port.",
        ),
    )
    report_only: bool = field(
        default=False,
        metadata=_about("", _switch, "Let unlisted hosts through, and log them as denied."),
    )
    listen: tuple[str, int] = field(
        default=("127.0.0.1", 3128),
        metadata=_about("HOST:PORT", _listen, "Where to listen. Default: 127.0.0.1:3128."),
    )
    allow_client: tuple[Network, ...] = field(
        default=(),
        metadata=_about(
            "CIDR", _network, "Serve only these clients. Default: loopback and private ones."
        ),
    )
    log: Path | None = field(
        default=None,
        metadata=_about("FILE", _path, "Append decisions here as JSON Lines. Default: stdout."),
    )
    resolver: tuple[str, ...] = field(
        default=(),
        metadata=_about("ADDRESS[:PORT]", _server, "The DNS server to ask. Default: the system's."),
    )
    upstream_ca: Path | None = field(
        default=None,
        metadata=_about("FILE", _path, "More roots for verifying origins, in PEM."),
    )
    upstream_proxy: Upstream | None = field(
        default=None,
        metadata=_about("URL", parse_upstream, "Send everything through this HTTP proxy."),
    )
    inspect: bool | None = field(
        default=None,
        metadata=_about("", _switch, "Open TLS, to check each request and refuse inside it."),
    )
    no_inspect_host: tuple[Pattern, ...] = field(
        default=(),
        metadata=_about("PATTERN", parse_entry, "Relay this host's TLS, for clients that pin."),
    )
    ca_dir: Path | None = field(
        default=None,
        metadata=_about("DIR", _path, "The CA's folder. Default: ~/.local/state/egressgate/ca."),
    )
    vault: Path | None = field(
        default=None,
        metadata=_about("FILE", _path, "Credentials to swap for placeholders. Implies --inspect."),
    )
    token_key: Path | None = field(
        default=None,
        metadata=_about("FILE", _path, "Tell sandboxes apart by tokens signed with these keys."),
    )
    sandbox_range: tuple[tuple[Network, str], ...] = field(
        default=(),
        metadata=_about(
            "CIDR=ENVIRONMENT", _range, "Give these clients this environment, with no token."
        ),
    )
    transparent: tuple[str, int] | None = field(
        default=None,
        metadata=_about("HOST:PORT", _listen, "Also listen here, for redirected traffic."),
    )
    workers: int = field(
        default=1,
        metadata=_about("N", _workers, "How many processes share the port. Default: 1."),
    )
    admin: tuple[str, int] | None = field(
        default=None,
        metadata=_about("HOST:PORT", _listen, "Serve /healthz, /readyz and /metrics here."),
    )
    idle_timeout: float = field(
        default=3600.0,
        metadata=_about(
            "SECONDS", _seconds, "Close a connection that is silent this long. Default: 3600."
        ),
    )

    @property
    def opens_tls(self) -> bool:
        return bool(self.inspect or self.vault)

    @property
    def ca_folder(self) -> Path:
        return self.ca_dir or state_folder() / "ca"

    @property
    def is_fleet(self) -> bool:
        """Whether each sandbox is known, and has an environment of its own."""
        return bool(self.token_key or self.sandbox_range)


OPTIONS = tuple(Option(x.name, x.default, **x.metadata) for x in fields(Settings))


def reject_misspelt_variables() -> None:
    """Others are left alone: Kubernetes sets EGRESSGATE_PORT for a service of our name."""
    known = [option.variable.removeprefix(_PREFIX) for option in OPTIONS]
    for name in (x.removeprefix(_PREFIX) for x in os.environ if x.startswith(_PREFIX)):
        if name not in known and (meant := get_close_matches(name, known, n=1, cutoff=0.85)):
            raise CannotRun(f"{_PREFIX}{name} is not an option. Did you mean {_PREFIX}{meant[0]}?")
