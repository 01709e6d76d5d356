"""Adding up records in one pass. Memory follows the kinds of attempt, not their number."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from itertools import islice
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from egressgate.audit.ids import IdLedger
from egressgate.audit.times import NO_FIRST
from egressgate.log.reader import Close, Damage, Decision, Entry, PolicyChange

NO_HOST = "(no host)"
SANDBOX = "sandbox"
PATHS = (SANDBOX, "web_fetch", "web_search", "mcp")
MAX_OPEN = 200_000  # connections whose close is awaited; past it, the oldest are given up
MAX_POLICY_CHANGES = 1000

type Result = Literal["allowed", "denied", "would_deny", "unknown"]
"""The last is only for a session's call whose result does not tell."""
type Attempts = list[tuple[Tally, datetime]]


class Ruling(NamedTuple):
    allowed: bool
    reason: str
    rule: str | None = None


class Tally(Struct, gc=False):
    """Attempts that are alike in all that a report tells apart."""

    host: str
    first_seen: datetime
    last_seen: datetime
    result: Result = "allowed"
    reason: str | None = None
    rule: str | None = None
    port: int | None = None
    sandbox: str | None = None
    """Its name, or else its address."""
    via: str = SANDBOX
    kind: str | None = None
    detail: str | None = None
    """For a web tool's refusal, which of its rules refused."""
    replayed: Ruling | None = None
    """For a session's events, what the other rules say, if they can tell."""
    attempts: int = 0
    lookups: int = 0
    credentials: frozenset[str] = frozenset()
    unresolved: int = 0
    bytes_up: int = 0
    bytes_down: int = 0
    # Evidence, from the first of them.
    id: str | None = None
    address: str | None = None
    tunnel: str | None = None

    def take_in(self, other: Tally) -> None:
        self.attempts += other.attempts
        self.credentials |= other.credentials
        self.unresolved += other.unresolved
        self.bytes_up += other.bytes_up
        self.bytes_down += other.bytes_down
        self.last_seen = max(self.last_seen, other.last_seen)
        if other.first_seen < self.first_seen:
            self.first_seen, self.id = other.first_seen, other.id


class Traffic:
    """An *attempt* is a decision without a parent, or a refusal with one.

    A lookup is one only if its sandbox made no connection to that name which fared as badly.
    """

    def __init__(
        self,
        since: datetime | None = None,
        until: datetime | None = None,
        on_attempts: Callable[[Attempts], None] | None = None,
    ) -> None:
        self.has_log = True
        self.records = 0
        self.damage = Damage()
        self.ids = IdLedger()
        self.policies: dict[str | None, PolicyChange] = {}
        """The latest for each environment."""
        self.policy_changes: list[tuple[datetime, str]] = []
        self._since, self._until = since, until
        self._on_attempts = on_attempts
        self._tallies: dict[object, Tally] = {}
        self._open: dict[str, Tally] = {}
        self._open_earlier: dict[str, Decision] = {}
        self._uncounted = Tally(
            "", datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
        )

    @property
    def tallies(self) -> list[Tally]:
        tallies = [
            x
            for x in self._tallies.values()
            if x.attempts or x.bytes_up or x.bytes_down or x.credentials
        ]
        return _fold_lookups(tallies) if any(x.kind == "dns" for x in tallies) else tallies

    def add_attempts(self, attempts: Iterable[Tally]) -> None:
        """Add those that are not from a log, each as a tally of one."""
        counted: Attempts = []
        for x in attempts:
            is_dated = x.first_seen is not NO_FIRST
            if not is_dated or self.covers(x.first_seen):
                key = x.via, x.host, x.port, x.result, x.reason, x.replayed
                tally = self._tallies.setdefault(key, x)
                if tally is not x:
                    tally.take_in(x)
                if is_dated and self._on_attempts:
                    counted.append((tally, x.first_seen))
        if counted and self._on_attempts:
            self._on_attempts(counted)

    def covers(self, time: datetime) -> bool:
        return not ((self._since and time < self._since) or (self._until and time >= self._until))

    def add(self, entries: list[Entry]) -> None:
        self.records += len(entries)
        self.ids.add([x.id for x in entries if type(x) is Decision])
        if until := self._until:
            entries = [x for x in entries if x.ts < until]
        if since := self._since:
            self._pass_over([x for x in entries if x.ts < since])
            entries = [x for x in entries if x.ts >= since]
        self._count(entries)
        self._bound_open()

    @property
    def takes_parts(self) -> bool:
        return not (self._since or self._until or self._on_attempts)

    def take_in(self, part: Part) -> None:
        """Add the sums of the records that come next."""
        self.records += part.records
        self.damage.other_lines += part.damage.other_lines
        self.ids.take_in(part.ids)
        for tally, parent in part.in_earlier_tunnels:
            tally.tunnel = self._open[parent].host if parent in self._open else None
        for record in part.with_credentials:
            self._credit(record)
        self._count(part.left_over)
        ours = {id(part._uncounted): self._uncounted}
        for key, new in part._tallies.items():
            ours[id(new)] = tally = self._tallies.setdefault(key, new)
            if tally is not new:
                tally.take_in(new)
        self._open.update((key, ours[id(tally)]) for key, tally in part._open.items())
        self._bound_open()

    def _bound_open(self) -> None:
        if len(self._open) > MAX_OPEN:
            self._open = dict(islice(self._open.items(), MAX_OPEN // 2, None))

    def _count(self, entries: list[Entry]) -> None:
        tallies, awaited, uncounted = self._tallies, self._open, self._uncounted
        attempts: Attempts | None = [] if self._on_attempts else None
        for x in entries:  # the hot loop: a call here would cost a fifth of the whole command
            if type(x) is Close:
                if x.credentials:
                    self._credit(x)
                tally = awaited.pop(x.id, None)
                if tally is None:
                    tally = uncounted if x.parent else self._carried_over(x)
                tally.bytes_up += x.bytes_up
                tally.bytes_down += x.bytes_down
                if x.error == "dns_error":
                    tally.unresolved += 1
            elif type(x) is Decision:
                if x.parent and _result_of(x) != "denied":
                    awaited[x.id] = uncounted  # its tunnel's close has these bytes
                    if x.credentials:
                        self._credit(x)
                    continue
                sandbox = x.sandbox or x.client
                kind = (x.via, x.detail) if x.via else x.kind
                key = x.host, x.port, x.decision, x.enforced, x.reason, x.rule, sandbox, kind
                tally = tallies.get(key)
                if tally is None:
                    tally = tallies[key] = self._first_of(x)
                tally.attempts += 1
                if x.ts > tally.last_seen:
                    tally.last_seen = x.ts
                elif x.ts < tally.first_seen:
                    tally.first_seen, tally.id = x.ts, x.id
                if tally.result != "denied" and kind != "dns":
                    awaited[x.id] = tally
                    if x.credentials:
                        self._credit(x)
                if attempts is not None:
                    attempts.append((tally, x.ts))
            else:
                assert isinstance(x, PolicyChange)
                self._note_policy(x)
        if attempts and self._on_attempts:
            self._on_attempts(attempts)

    def _pass_over(self, entries: list[Entry]) -> None:
        """Of what precedes the period, keep the policies and the connections that stay open."""
        earlier = self._open_earlier
        for x in entries:
            if isinstance(x, Close):
                earlier.pop(x.id, None)
            elif isinstance(x, PolicyChange):
                self._note_policy(x)
            elif not x.parent and x.kind != "dns" and _result_of(x) != "denied":
                earlier[x.id] = x
        if len(earlier) > MAX_OPEN:
            self._open_earlier = dict(islice(earlier.items(), MAX_OPEN // 2, None))

    def _first_of(self, decision: Decision) -> Tally:
        parent = decision.parent
        tunnel = (self._open.get(parent) or self._open_earlier.get(parent)) if parent else None
        return Tally(
            host=decision.host or NO_HOST,
            first_seen=decision.ts,
            last_seen=decision.ts,
            result=_result_of(decision),
            reason=decision.reason,
            rule=decision.rule,
            port=decision.port,
            sandbox=decision.sandbox or decision.client,
            via=decision.via or SANDBOX,
            kind=decision.kind,
            detail=decision.detail if decision.via else None,
            id=decision.id,
            address=decision.address,
            tunnel=tunnel.host if tunnel else None,
        )

    def _carried_over(self, close: Close) -> Tally:
        """For the bytes of a connection that was decided before the log, or the period, begins."""
        return self._without_attempts(close, self._open_earlier.pop(close.id, None))

    def _credit(self, record: Decision | Close) -> None:
        """Note a request's credentials, on its tunnel if it is in one."""
        attempt = record.parent or record.id
        tally = self._open.get(attempt) or self._without_attempts(
            record, self._open_earlier.get(attempt)
        )
        if tally is not self._uncounted:
            tally.credentials = tally.credentials.union(record.credentials or ())

    def _without_attempts(self, record: Decision | Close, decision: Decision | None) -> Tally:
        new = Tally(record.host or NO_HOST, record.ts, record.ts)
        if decision:
            new.reason, new.rule, new.port = decision.reason, decision.rule, decision.port
            new.sandbox, new.via = decision.sandbox or decision.client, decision.via or SANDBOX
        key = new.host, new.port, new.reason, new.rule, new.sandbox, new.via
        tally = self._tallies.setdefault(key, new)
        tally.first_seen = min(tally.first_seen, record.ts)
        tally.last_seen = max(tally.last_seen, record.ts)
        return tally

    def _note_policy(self, change: PolicyChange) -> None:
        latest = self.policies.get(change.environment)
        if latest is None or change.ts >= latest.ts:
            self.policies[change.environment] = change
        if (
            latest
            and latest.policy != change.policy
            and len(self.policy_changes) < MAX_POLICY_CHANGES
        ):
            self.policy_changes.append((change.ts, change.policy))


class Part(Traffic):
    """Records from the middle of a log. What depends on earlier ones is set aside."""

    def __init__(self) -> None:
        super().__init__()
        self.left_over: list[Entry] = []
        self.in_earlier_tunnels: list[tuple[Tally, str]] = []
        self.with_credentials: list[Decision | Close] = []

    def _first_of(self, decision: Decision) -> Tally:
        tally = super()._first_of(decision)
        if decision.parent and tally.tunnel is None:
            self.in_earlier_tunnels.append((tally, decision.parent))
        return tally

    def _carried_over(self, close: Close) -> Tally:
        self.left_over.append(close)
        return self._uncounted

    def _without_attempts(self, record: Decision | Close, decision: Decision | None) -> Tally:
        self.with_credentials.append(record)
        return self._uncounted

    def _note_policy(self, change: PolicyChange) -> None:
        self.left_over.append(change)


def _fold_lookups(tallies: list[Tally]) -> list[Tally]:
    severity = ("allowed", "would_deny", "denied").index
    worst: dict[tuple[str, str | None], int] = {}
    for x in tallies:
        if x.kind != "dns" and x.via == SANDBOX and x.attempts:
            worst[x.host, x.sandbox] = max(worst.get((x.host, x.sandbox), 0), severity(x.result))

    def fold(x: Tally) -> Tally:
        is_followed = worst.get((x.host, x.sandbox), -1) >= severity(x.result)
        return replace(x, lookups=x.attempts, attempts=0 if is_followed else x.attempts)

    return [fold(x) if x.kind == "dns" else x for x in tallies]


def _result_of(decision: Decision) -> Result:
    if decision.decision == "allow":
        return "allowed"
    return "denied" if decision.enforced else "would_deny"
