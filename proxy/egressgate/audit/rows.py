"""Tallies, grouped into the rows of a report."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache

from msgspec import Struct

from egressgate.audit.traffic import Result, Tally
from egressgate.rules.host import Host, InvalidHost, parse_host
from egressgate.rules.suffixes import registrable_domain


class Row(Struct):
    name: str
    allowed: int
    denied: int
    would_deny: int
    reasons: list[str]
    rules: list[str]
    hosts: list[str]
    ports: list[int]
    bytes_up: int
    bytes_down: int
    first_seen: str
    last_seen: str
    sandboxes: list[str]

    @property
    def refused(self) -> int:
        return self.denied + self.would_deny


@lru_cache(maxsize=1024)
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
}


def group(tallies: Iterable[Tally], by: str) -> dict[str, list[Tally]]:
    groups, name_of = defaultdict(list), GROUPINGS[by]
    for tally in tallies:
        groups[name_of(tally)].append(tally)
    return groups


def make_rows(tallies: Iterable[Tally], by: str) -> list[Row]:
    """Those with real refusals first, then those with reported ones, and the busiest of each."""
    rows = [make_row(name, members) for name, members in group(tallies, by).items()]
    return sorted(rows, key=lambda row: (-row.denied, -row.would_deny, -row.allowed, row.name))


def make_row(name: str, tallies: list[Tally]) -> Row:
    def attempts(result: Result) -> int:
        return sum(x.attempts for x in tallies if x.result == result)

    refusals_first = sorted(tallies, key=lambda x: (x.result == "allowed", -x.attempts))
    return Row(
        name=name,
        allowed=attempts("allowed"),
        denied=attempts("denied"),
        would_deny=attempts("would_deny"),
        reasons=list(dict.fromkeys(x.reason for x in refusals_first if x.reason)),
        rules=sorted({x.rule for x in tallies if x.rule}),
        hosts=sorted({x.host for x in tallies}),
        ports=sorted({x.port for x in tallies if x.port}),
        bytes_up=sum(x.bytes_up for x in tallies),
        bytes_down=sum(x.bytes_down for x in tallies),
        first_seen=min((x.first_seen for x in tallies), default=""),
        last_seen=max((x.last_seen for x in tallies), default=""),
        sandboxes=sorted({x.sandbox for x in tallies if x.sandbox}),
    )
