"""Tallies, grouped into the rows of a report."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache

from msgspec import Struct

from egressgate.audit.times import stamp
from egressgate.audit.traffic import Tally
from egressgate.rules.host import Host, InvalidHost, parse_host
from egressgate.rules.suffixes import registrable_domain


class Row(Struct, gc=False):
    name: str
    allowed: int
    denied: int
    would_deny: int
    unknown: int
    reasons: list[str]
    rules: list[str]
    hosts: list[str]
    ports: list[int]
    bytes_up: int
    bytes_down: int
    first_seen: str
    last_seen: str
    sandboxes: list[str]
    via: list[str]
    refused_via: list[str]
    kinds: list[str]
    udp_ports: list[int]
    lookups: int
    credentials: list[str]

    @property
    def refused(self) -> int:
        return self.denied + self.would_deny


@cache
def host_of(text: str) -> Host | None:
    """A log may have been written by anything, so its hosts are parsed like any others."""
    try:
        return parse_host(text)
    except InvalidHost:
        return None


def domain_of(text: str) -> str:
    host = host_of(text)
    return registrable_domain(host) if host else text


GROUPINGS: dict[str, Callable[[Tally], str]] = {
    "host": lambda tally: tally.host,
    "sandbox": lambda tally: tally.sandbox or "(unknown)",
    "rule": lambda tally: tally.rule or f"({tally.reason or 'unknown'})",
    "domain": lambda tally: domain_of(tally.host),
    "via": lambda tally: tally.via,
}


def group(tallies: Iterable[Tally], by: str) -> dict[str, list[Tally]]:
    groups, name_of = defaultdict(list), GROUPINGS[by]
    for tally in tallies:
        groups[name_of(tally)].append(tally)
    return groups


def make_rows(tallies: Iterable[Tally], by: str) -> list[Row]:
    """Those with real refusals first, then reported and possible ones, and the busiest of each."""
    rows = [make_row(name, members) for name, members in group(tallies, by).items()]
    return sorted(rows, key=lambda x: (-x.denied, -x.would_deny, -x.unknown, -x.allowed, x.name))


def make_row(name: str, tallies: list[Tally]) -> Row:
    attempts = {"allowed": 0, "denied": 0, "would_deny": 0, "unknown": 0}
    bytes_up = bytes_down = lookups = 0
    for tally in tallies:
        attempts[tally.result] += tally.attempts
        lookups += tally.lookups
        bytes_up += tally.bytes_up
        bytes_down += tally.bytes_down
    reasons = [*{x.reason for x in tallies if x.reason}]
    if len(reasons) > 1:
        refusals_first = sorted(
            tallies, key=lambda x: (x.result == "allowed", -x.attempts, x.reason or "")
        )
        reasons = list(dict.fromkeys(x.reason for x in refusals_first if x.reason))
    return Row(
        name=name,
        allowed=attempts["allowed"],
        denied=attempts["denied"],
        would_deny=attempts["would_deny"],
        unknown=attempts["unknown"],
        reasons=reasons,
        rules=sorted({x.rule for x in tallies if x.rule}),
        hosts=sorted({x.host for x in tallies}),
        ports=sorted({x.port for x in tallies if x.port and x.kind != "udp"}),
        bytes_up=bytes_up,
        bytes_down=bytes_down,
        first_seen=stamp(min([x.first_seen for x in tallies])) if tallies else "",
        last_seen=stamp(max([x.last_seen for x in tallies])) if tallies else "",
        sandboxes=sorted({x.sandbox for x in tallies if x.sandbox}),
        via=sorted({x.via for x in tallies}),
        refused_via=sorted({x.via for x in tallies if x.result in ("denied", "would_deny")}),
        kinds=sorted({x.kind for x in tallies if x.kind}),
        udp_ports=sorted({x.port for x in tallies if x.port and x.kind == "udp"}),
        lookups=lookups,
        credentials=sorted({name for x in tallies for name in x.credentials}),
    )
