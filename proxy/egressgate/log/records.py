"""The records of the decision log, format 1. `decision-log.schema.json` describes them for users.

No record holds a path, query, header or body.
"""

from typing import Literal

from msgspec import Struct

from egressgate.rules.policy import Reason

FORMAT = 1

type Kind = Literal["connect", "http", "tls", "tcp"]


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


type Record = PolicyRecord | DecisionRecord | CloseRecord
