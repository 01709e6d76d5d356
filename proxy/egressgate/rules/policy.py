"""The rules in force, and the answer to "may the sandbox reach this host?"."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal

from msgspec import Struct

from egressgate.rules.address import AddressRules
from egressgate.rules.environment import Networking
from egressgate.rules.host import Host, parse_target
from egressgate.rules.pattern import Pattern, PatternSet
from egressgate.rules.vault import Credential

type Reason = Literal[
    "allowed_host",
    "package_manager",
    "unrestricted",
    "host_not_allowed",
    "blocklisted",
    "private_dest_ip",
    "host_mismatch",
    "protocol_not_allowed",
    "client_not_allowed",
    "invalid_request",
    "unauthenticated",
    "overloaded",
    "internal_error",
    "url_not_allowed",
    "url_not_in_prior_context",
]


_shared_set = lru_cache(maxsize=2)(PatternSet)  # a fleet's policies have the same two lists


class Verdict(Struct, frozen=True, gc=False):
    host: Host
    allowed: bool
    reason: Reason
    rule: Pattern | None = None

    def __bool__(self) -> bool:
        """`if policy.decide(url):` must mean what it seems to."""
        return self.allowed


@dataclass(frozen=True)
class Policy:
    """An environment's `networking` block, with what the operator has added to it."""

    networking: Networking
    environment: str | None = None
    package_hosts: tuple[Pattern, ...] = ()
    blocklist: tuple[Pattern, ...] = ()
    addresses: AddressRules = field(default_factory=AddressRules)
    tcp_targets: frozenset[tuple[Host, int]] = frozenset()
    report_only: bool = False
    credentials: tuple[Credential, ...] = ()

    def judge(self, host: Host) -> Verdict:
        """Decide by name alone. Where the name leads is for `addresses` to judge."""
        if rule := self._blocked.match(host):
            return Verdict(host, False, "blocklisted", rule)
        if self.networking.type == "unrestricted":
            return Verdict(host, True, "unrestricted")
        if rule := self.listed.match(host):
            return Verdict(host, True, "allowed_host", rule)
        if self.networking.allow_package_managers and (rule := self.packages.match(host)):
            return Verdict(host, True, "package_manager", rule)
        return Verdict(host, False, "host_not_allowed")

    def decide(self, target: str) -> Verdict:
        """Decide a name, `host:port` or URL, as far as that can be done without a lookup.

        Raises `InvalidHost` if the target holds no valid host.
        """
        host, _ = parse_target(target)
        verdict = self.judge(host)
        if verdict.allowed and self.addresses.always_refuses(host):
            return Verdict(host, False, "private_dest_ip", verdict.rule)
        return verdict

    def lets_through(self, verdict: Verdict) -> bool:
        return verdict.allowed or (self.report_only and verdict.reason == "host_not_allowed")

    @property
    def is_open(self) -> bool:
        """Whether the proxy is worth abusing, for its secrets or to reach any public host."""
        return self.report_only or self.networking.type == "unrestricted" or bool(self.credentials)

    @cached_property
    def packages(self) -> PatternSet:
        return _shared_set(self.package_hosts)

    @cached_property
    def listed(self) -> PatternSet:
        return PatternSet(self.networking.allowed_hosts)

    @cached_property
    def _blocked(self) -> PatternSet:
        return _shared_set(self.blocklist)
