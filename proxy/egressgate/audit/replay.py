"""The same attempts, judged by other rules."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from egressgate.audit.rows import host_of
from egressgate.audit.traffic import SANDBOX, Ruling, Tally
from egressgate.rules.agent import Agent
from egressgate.rules.host import Host, format_authority
from egressgate.rules.policy import Policy
from egressgate.rules.thread import UNLISTED_THREAD, under
from egressgate.rules.web import WebRules, WebVerdict

# The other reasons are not the environment's doing, so no environment changes them.
_BY_ENVIRONMENT = {"allowed_host", "package_manager", "unrestricted", "host_not_allowed"}
_VERDICTS = {"allowed": "allow", "denied": "deny", "would_deny": "deny", "unknown": "unknown"}


@dataclass(frozen=True)
class OtherRules:
    """What is not given is taken to be as it was."""

    policy: Policy | None = None
    agent: Agent | None = None

    @cached_property
    def web(self) -> WebRules:
        return WebRules(self.policy.networking if self.policy else None)


class Change(Struct):
    host: str
    attempts: int
    was: str
    now: str
    reason: str
    rule: str | None
    via: str


class Replay(Struct):
    changes: list[Change]
    denied: int
    """How many attempts the other policy leaves refused, or refuses anew."""
    unknown: int
    """How many it leaves with no verdict."""


def is_by_environment(tally: Tally) -> bool:
    """Whether listing the host decides it. No list lets UDP through."""
    return tally.kind != "udp" and (tally.detail or tally.reason) in _BY_ENVIRONMENT


def ruling_of(verdict: WebVerdict) -> Ruling:
    return Ruling(verdict.allowed, verdict.reason, verdict.rule)


def replay(tallies: Iterable[Tally], other: OtherRules) -> Replay:
    changed: Counter[tuple[str, str, str, str, Ruling]] = Counter()
    verdicts: Counter[str] = Counter()
    for tally in tallies:
        was = now = _VERDICTS[tally.result]
        if ruling := tally.replayed or _judge_logged(tally, other):
            now = "allow" if ruling.allowed else "deny"
            if tally.attempts and now != was:
                host = host_of(tally.host) or tally.host
                changed[host, tally.via, was, now, ruling] += tally.attempts
        verdicts[now] += tally.attempts
    changes = [
        Change(host, attempts, was, now, ruling.reason, ruling.rule, via)
        for (host, via, was, now, ruling), attempts in changed.items()
    ]
    changes.sort(key=lambda x: (x.now == "allow", -x.attempts, x.host))
    return Replay(changes, verdicts["deny"], verdicts["unknown"])


def _judge_logged(tally: Tally, other: OtherRules) -> Ruling | None:
    """None leaves the verdict as it was."""
    if (host := host_of(tally.host)) is None:
        return None
    if tally.via == SANDBOX:
        return _judge_sandbox(tally, host, other.policy) if other.policy else None
    if not is_by_environment(tally) or (tally.result != "allowed" and not other.policy):
        return None
    url = format_authority(host, None)
    if tally.via == "mcp":
        return ruling_of(other.web.mcp(url))
    if tally.via == "web_fetch" and other.agent:
        return ruling_of(other.web.fetch(under(other.agent), url))  # a custom tool may stand in
    # An agent's search lists may hold paths, which the log does not.
    return ruling_of(other.web.search(UNLISTED_THREAD, url))


def _judge_sandbox(tally: Tally, host: Host, policy: Policy) -> Ruling | None:
    """What the blocklist refused stays refused, unless the other policy has a blocklist too."""
    if not (is_by_environment(tally) or (tally.reason == "blocklisted" and policy.blocklist)):
        return None
    verdict = policy.judge(host)
    if verdict.allowed and policy.addresses.always_refuses(host):
        return None  # listing a private address does not open it
    return Ruling(verdict.allowed, verdict.reason, verdict.rule)
