"""The records of the decision log, format 1. `decision-log.schema.json` describes them for users.

No record holds a path, query, header or body.
"""

import itertools
import secrets
from collections.abc import Iterator
from time import gmtime, strftime, time_ns
from typing import Literal

from msgspec import Struct

from egressgate.rules.policy import Reason

FORMAT = 1

type Kind = Literal["connect", "http", "tls", "tcp", "udp", "dns"]


class PolicyRecord(Struct, omit_defaults=True, gc=False):
    v: int
    ts: str
    event: Literal["policy"]
    policy: str
    networking: dict[str, object]
    environment: str | None = None
    report_only: bool = False
    blocklist: tuple[str, ...] = ()
    package_hosts: tuple[str, ...] | None = None
    allow_address: tuple[str, ...] = ()
    add_host: tuple[str, ...] = ()
    allow_tcp: tuple[str, ...] = ()
    credentials: dict[str, tuple[str, ...] | None] | None = None


class DecisionRecord(Struct, omit_defaults=True, gc=False):
    v: int
    ts: str
    event: Literal["decision"]
    id: str
    decision: Literal["allow", "deny"]
    enforced: bool
    reason: Reason
    rule: str | None = None
    host: str | None = None
    port: int | None = None
    kind: Kind | None = None
    method: str | None = None
    client: str | None = None
    environment: str | None = None
    policy: str | None = None
    parent: str | None = None
    address: str | None = None
    detail: str | None = None
    sandbox: str | None = None
    credentials: tuple[str, ...] | None = None
    via: Literal["web_fetch", "web_search", "mcp"] | None = None


class CloseRecord(Struct, omit_defaults=True, gc=False):
    v: int
    ts: str
    event: Literal["close"]
    id: str
    host: str
    bytes_up: int
    bytes_down: int
    duration_ms: int
    address: str | None = None
    status: int | None = None
    error: str | None = None
    parent: str | None = None
    credentials: tuple[str, ...] | None = None
    detail: str | None = None


type Record = PolicyRecord | DecisionRecord | CloseRecord


def record_ids() -> Iterator[str]:
    """A random prefix and a counter, so that a gap shows."""
    return map(f"{secrets.token_hex(4)}-%d".__mod__, itertools.count(1))


class Clock:
    """The `ts` of a record. It is formatted once a millisecond at most."""

    def __init__(self) -> None:
        self._millisecond = 0
        self._timestamp = ""

    def now(self) -> str:
        if (millisecond := time_ns() // 1_000_000) != self._millisecond:
            second, rest = divmod(millisecond, 1000)
            self._millisecond = millisecond
            self._timestamp = f"{strftime('%Y-%m-%dT%H:%M:%S', gmtime(second))}.{rest:03}Z"
        return self._timestamp
