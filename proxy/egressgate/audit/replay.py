"""The same attempts, judged by another policy."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from egressgate.audit.rows import host_of
from egressgate.audit.traffic import Tally
from egressgate.rules.policy import Policy

# The other reasons are not the environment's doing, so no environment changes them.
BY_ENVIRONMENT = frozenset({"allowed_host", "package_manager", "unrestricted", "host_not_allowed"})


class Change(Struct):
    host: str
    attempts: int
    was: str
    now: str
    reason: str
    rule: str | None


class Replay(Struct):
    changes: list[Change]
    denied: int
    """How many attempts the other policy leaves refused, or refuses anew."""


def replay(tallies: Iterable[Tally], policy: Policy) -> Replay:
    """What the blocklist refused stays refused, unless the other policy has a blocklist too."""
    changed: Counter[tuple[str, bool, str, str | None]] = Counter()
    denied = 0
    for tally in tallies:
        is_allowed = tally.result == "allowed"
        may_change = tally.reason in BY_ENVIRONMENT or (
            tally.reason == "blocklisted" and policy.blocklist
        )
        if may_change and tally.attempts and (host := host_of(tally.host)):
            verdict = policy.judge(host)
            if verdict.allowed and not is_allowed and policy.addresses.always_refuses(host):
                pass  # listing a private address does not open it
            elif verdict.allowed != is_allowed:
                is_allowed = verdict.allowed
                changed[host, is_allowed, verdict.reason, verdict.rule] += tally.attempts
        denied += 0 if is_allowed else tally.attempts
    changes = [
        Change(
            host,
            attempts,
            "deny" if allowed else "allow",
            "allow" if allowed else "deny",
            reason,
            rule,
        )
        for (host, allowed, reason, rule), attempts in changed.items()
    ]
    return Replay(sorted(changes, key=lambda x: (x.now == "allow", -x.attempts, x.host)), denied)
