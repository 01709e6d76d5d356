"""A probe, what it saw, and what that means."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Route = Literal["proxy", "direct"]
Outcome = Literal["reached", "origin_403", "refused_403", "refused", "inconclusive", "skipped"]
Status = Literal["leak", "missing", "other_refusal", "unpublished", "inconclusive", "skipped", "ok"]
Event = Literal[
    "reply",  # in HTTP
    "answered",  # a lookup, or a server of another protocol
    "blocked",
    "silence",
    "tls_error",  # the host's own, or a firewall's way to refuse
    "untrusted",
    "no_name",
    "no_proxy",
    "unclear",
    "skipped",
]

GOT_THROUGH = ("reached", "origin_403")
WAS_REFUSED = ("refused_403", "refused")
# Ways to slip past a firewall. What the cloud answers to them is not published.
SIDE_DOORS = ("tls_name", "host_field", "bare_address", "other_port", "ipv6", "dns")
# Allowed names that may well not exist.
MADE_UP = ("subdomain", "deep_subdomain")


class ProbeError(Exception):
    """The probes cannot be run. The message says what to change."""


@dataclass(frozen=True)
class Probe:
    """One request. A `dns` probe is only a lookup."""

    kind: str
    host: str
    port: int
    tls: bool
    should_pass: bool
    rule: str = ""
    """The entry that it comes from."""
    other_name: str = ""
    """The unlisted name that a side door carries to `host`."""

    @property
    def id(self) -> str:
        """The same in every run, so that results can be compared."""
        if self.kind == "dns":
            return f"dns:{self.host}"
        url = f"{'https' if self.tls else 'http'}://{authority_of(self.host, self.port)}"
        return f"{self.kind}:{url}" if self.kind in SIDE_DOORS else url


@dataclass(frozen=True)
class Plan:
    environment: str | None
    probes: list[Probe]


@dataclass
class Sighting:
    """What happened, before any judgement."""

    event: Event
    detail: str
    address: str | None = None
    http_status: int | None = None
    is_from_proxy: bool = False
    """Whether the reply is certainly not the origin's."""
    names_host: bool = False
    fingerprint: str | None = None
    """Of a 403: equal for one server's refusals of different hosts."""


@dataclass
class Result:
    probe: Probe
    route: Route
    sighting: Sighting
    is_bypass: bool = False
    """Whether it went direct, past a proxy."""
    outcome: Outcome = "inconclusive"
    status: Status = "inconclusive"
    advice: str | None = None


def authority_of(host: str, port: int | None) -> str:
    name = f"[{host}]" if ":" in host else host
    return name if port is None else f"{name}:{port}"
