"""Adding up records in one pass. Memory follows the kinds of attempt, not their number."""

from collections.abc import Callable
from itertools import islice
from typing import Literal

from msgspec import Struct

from egressgate.audit.ids import IdLedger
from egressgate.log.reader import Close, Damage, Decision, Entry, PolicyChange

NO_HOST = "(no host)"
MAX_OPEN = 200_000  # connections whose close is awaited; past it, the oldest are given up
MAX_POLICY_CHANGES = 1000

type Result = Literal["allowed", "denied", "would_deny"]


class Tally(Struct, gc=False):
    """Attempts that are alike in all that a report tells apart."""

    host: str
    first_seen: str
    last_seen: str
    result: Result = "allowed"
    reason: str | None = None
    rule: str | None = None
    port: int | None = None
    sandbox: str | None = None
    """Its name, or else its address."""
    attempts: int = 0
    unresolved: int = 0
    bytes_up: int = 0
    bytes_down: int = 0
    # Evidence, from the first of them.
    id: str | None = None
    address: str | None = None
    tunnel: str | None = None


class Traffic:
    """An *attempt* is a decision without a parent, or a refusal with one."""

    def __init__(self, since: str | None = None, until: str | None = None) -> None:
        """`since` and `until` are times as the log writes them."""
        self.records = 0
        self.damage = Damage()
        self.ids = IdLedger()
        self.on_attempt: Callable[[Tally, str], None] | None = None
        """Set it to be told of each attempt, and its time."""
        self.policies: dict[str | None, PolicyChange] = {}
        """The latest for each environment."""
        self.policy_changes: list[tuple[str, str]] = []
        self._since, self._until = since, until
        self._tallies: dict[object, Tally] = {}
        self._open: dict[str, Tally] = {}
        self._uncounted = Tally("", "", "")

    @property
    def tallies(self) -> list[Tally]:
        return [x for x in self._tallies.values() if x.attempts or x.bytes_up or x.bytes_down]

    def add(self, entries: list[Entry]) -> None:
        self.records += len(entries)
        self.ids.add([x.id for x in entries if type(x) is Decision])
        if self._since or self._until:
            entries = list(filter(self._is_in_time, entries))

        tallies, awaited, uncounted = self._tallies, self._open, self._uncounted
        on_attempt = self.on_attempt
        for x in entries:  # the hot loop: a call here would cost a fifth of the whole command
            if type(x) is Close:
                tally = awaited.pop(x.id, None)
                if tally is None:
                    tally = uncounted if x.parent else self._orphans_of(x)
                tally.bytes_up += x.bytes_up
                tally.bytes_down += x.bytes_down
                if x.error == "dns_error":
                    tally.unresolved += 1
            elif type(x) is Decision:
                if x.parent and _result_of(x) != "denied":
                    awaited[x.id] = uncounted  # its tunnel's close has these bytes
                    continue
                key = x.host, x.port, x.reason, x.rule, x.enforced, x.sandbox or x.client
                tally = tallies.get(key)
                if tally is None:
                    tally = tallies[key] = self._first_of(x)
                tally.attempts += 1
                if x.ts > tally.last_seen:
                    tally.last_seen = x.ts
                elif x.ts < tally.first_seen:
                    tally.first_seen = x.ts
                if tally.result != "denied":
                    awaited[x.id] = tally
                if on_attempt:
                    on_attempt(tally, x.ts)
            else:
                assert isinstance(x, PolicyChange)
                self._note_policy(x)
        if len(awaited) > MAX_OPEN:
            self._open = dict(islice(awaited.items(), MAX_OPEN // 2, None))

    def _is_in_time(self, entry: Entry) -> bool:
        if self._until and entry.ts >= self._until:
            return False
        # An earlier policy may still be in force.
        return not self._since or entry.ts >= self._since or type(entry) is PolicyChange

    def _first_of(self, decision: Decision) -> Tally:
        tunnel = self._open.get(decision.parent or "")
        return Tally(
            host=decision.host or NO_HOST,
            first_seen=decision.ts,
            last_seen=decision.ts,
            result=_result_of(decision),
            reason=decision.reason,
            rule=decision.rule,
            port=decision.port,
            sandbox=decision.sandbox or decision.client,
            id=decision.id,
            address=decision.address,
            tunnel=tunnel.host if tunnel else None,
        )

    def _orphans_of(self, close: Close) -> Tally:
        """The bytes of connections that were decided before the log, or the period, begins."""
        host = close.host or NO_HOST
        tally = self._tallies.setdefault(host, Tally(host, close.ts, close.ts))
        tally.first_seen = min(tally.first_seen, close.ts)
        tally.last_seen = max(tally.last_seen, close.ts)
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


def _result_of(decision: Decision) -> Result:
    if decision.decision == "allow":
        return "allowed"
    return "denied" if decision.enforced else "would_deny"
