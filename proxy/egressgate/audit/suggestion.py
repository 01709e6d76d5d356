"""The narrowest `networking` block that admits some traffic."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile

from msgspec import Struct

from egressgate.audit.findings import is_private, looks_random
from egressgate.audit.replay import is_by_environment
from egressgate.audit.rows import domain_of, host_of, make_row
from egressgate.audit.traffic import NO_HOST, SANDBOX, Tally
from egressgate.rules.advice import needs_allow_tcp
from egressgate.rules.environment import Networking
from egressgate.rules.host import Host, format_authority, is_address
from egressgate.rules.pattern import Pattern, PatternSet
from egressgate.rules.suffixes import holds_shared, is_shared
from egressgate.words import count, some

WILDCARD_FROM = 3  # hosts under one domain


class Entry(Struct):
    host: str
    attempts: int
    note: str


class Offer(Struct):
    """A wider rule, which the user may prefer."""

    line: str
    replaces: list[str]
    also_opens: str


class Suggestion(Struct):
    networking: Networking
    entries: list[Entry]
    offers: list[Offer]
    left_out: list[Entry]


def suggest(
    tallies: Iterable[Tally],
    switches: Networking,
    package_hosts: tuple[Pattern, ...],
    blocklist: PatternSet,
) -> Suggestion:
    """`switches` holds those that have to stay on, whatever the traffic."""
    by_host: dict[str, list[Tally]] = defaultdict(list)
    for tally in tallies:
        if tally.attempts and tally.host != NO_HOST:
            by_host[host_of(tally.host) or tally.host].append(tally)
    covered = PatternSet(package_hosts if switches.allow_package_managers else ())

    entries, left_out = [], []
    for name, alike in by_host.items():
        host, wanted = Host(name), [x for x in alike if is_by_environment(x)]
        if objection := _objection(name, alike, blocklist) or (None if wanted else _only(alike)):
            left_out.append(Entry(name, sum(x.attempts for x in alike), objection))
        elif not (covered.match(host) and all(x.via == SANDBOX for x in wanted)):
            note = ", ".join([_note(host, wanted), *_other_protocols(alike)])
            entries.append(Entry(host, sum(x.attempts for x in wanted), note))
    entries.sort(key=lambda x: x.host.split(".")[::-1])

    hosts = tuple(Pattern(x.host) for x in entries)
    networking = Networking(
        "limited", hosts, switches.allow_package_managers, switches.allow_mcp_servers
    )
    # The package-manager switch opens nothing to the web tools.
    replaceable = [host for host in hosts if all(x.via == SANDBOX for x in by_host[host])]
    offers = [*_wildcards(hosts, left_out), *_package_managers(replaceable, package_hosts)]
    return Suggestion(networking, entries, offers, sorted(left_out, key=lambda x: x.host))


def _objection(name: str, tallies: list[Tally], blocklist: PatternSet) -> str | None:
    if (host := host_of(name)) is None:
        return "it is not a host name"
    if host.endswith((".in-addr.arpa", ".ip6.arpa")):
        return "it is the reverse lookup of an address"
    reasons = {x.reason for x in tallies}
    if "blocklisted" in reasons or blocklist.match(host):
        return "it is on the blocklist"
    if "private_dest_ip" in reasons or is_private(host):
        return "it is a private address, or led to one"
    if "host_mismatch" in reasons and not any(x.result == "allowed" for x in tallies):
        return "it was named in a mismatch"
    return None


def _only(tallies: list[Tally]) -> str:
    reasons = some(make_row("", tallies).reasons)
    return ", ".join([f"it was refused only as {reasons}", *_other_protocols(tallies)])


def _other_protocols(tallies: list[Tally]) -> Iterator[str]:
    """What listing the host does not let through."""
    refused = [x for x in tallies if needs_allow_tcp(x.kind, x.reason, x.port)]
    if targets := sorted({format_authority(x.host, x.port) for x in refused}):
        yield f"needs --allow-tcp {some(targets)}"
    if any(x.kind == "udp" for x in tallies):
        yield "no rule lets its UDP through"


def _note(host: Host, tallies: list[Tally]) -> str:
    attempts = sum(x.attempts for x in tallies)
    denied = sum(x.attempts for x in tallies if x.result == "denied")
    paths = sorted({x.via for x in tallies})
    credentials = sorted({name for x in tallies for name in x.credentials})
    notes = [
        count(attempts, "attempt"),
        f"{denied:,} refused" if denied else None,
        "only looked up" if all(x.kind == "dns" for x in tallies) else None,
        f"via {some(paths)}" if paths != [SANDBOX] else None,
        f"with {some(credentials)}" if credentials else None,
        "never resolved" if sum(x.unresolved for x in tallies) >= attempts else None,
        "a bare address" if is_address(host) else None,
        "looks random" if looks_random(host) else None,
    ]
    return ", ".join(filter(None, notes))


def _wildcards(hosts: Iterable[str], left_out: list[Entry]) -> Iterator[Offer]:
    by_domain, unwanted = defaultdict(list), defaultdict(list)
    for host in hosts:
        if (domain := domain_of(host)) != host:
            by_domain[domain].append(host)
    for entry in left_out:
        if host_of(entry.host):
            unwanted[domain_of(entry.host)].append(entry.host)
    for domain, below in by_domain.items():
        parent = _common_parent(below)
        if len(below) >= WILDCARD_FROM and not (holds_shared(parent) or is_shared(domain)):
            opens = f"every other name below {parent}, and lookups that can carry data there"
            if caught := [x for x in unwanted[domain] if x.endswith(f".{parent}")]:
                opens += f"; it covers {some(caught)}, left out below"
            yield Offer(f'- "*.{parent}"', below, opens)


def _common_parent(hosts: list[str]) -> str:
    levels = zip(*(host.split(".")[:0:-1] for host in hosts), strict=False)
    shared = [labels[0] for labels in takewhile(lambda labels: len(set(labels)) == 1, levels)]
    return ".".join(reversed(shared))


def _package_managers(hosts: Iterable[str], package_hosts: tuple[Pattern, ...]) -> Iterator[Offer]:
    packages = PatternSet(package_hosts)
    if used := [host for host in hosts if packages.match(Host(host))]:
        listed = set(used)
        others = [host for host in package_hosts if host not in listed]
        opens = f"{count(len(others), 'more host')}: {', '.join(others)}" if others else "no more"
        yield Offer("allow_package_managers: true", used, opens)
