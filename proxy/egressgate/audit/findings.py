"""What in the traffic deserves a second look, each with its evidence."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby

from msgspec import Struct

from egressgate.audit.rows import Row, domain_of, host_of
from egressgate.audit.session import SessionFacts
from egressgate.audit.times import stamp
from egressgate.audit.traffic import SANDBOX, Tally
from egressgate.log.reader import PolicyChange
from egressgate.log.terminal import format_size
from egressgate.rules.address import AddressRules
from egressgate.rules.host import is_address
from egressgate.rules.pattern import Pattern, PatternSet
from egressgate.words import count, some

MANY_SUBDOMAINS = 10
LARGE_UPLOAD = 1024 * 1024
UPLOAD_RATIO = 10

TITLES = {
    "host_mismatch": "Name mismatch",
    "private_address": "Private address",
    "random_subdomains": "Random-looking subdomains",
    "large_upload": "Upload far larger than download",
    "bare_address": "Bare IP address",
    "unshown_url": "URL that the model was not shown",
    "empty_search": "Searches that returned nothing",
    "unused_rule": "Rule never used",
}

_NO_GRANTS = AddressRules()
_LONG_WORD = re.compile(r"[^._-]{8,}")
_CONSONANT_RUN = re.compile(r"[b-df-hj-np-tv-xz]{6}")


class Finding(Struct):
    kind: str
    subject: str
    evidence: str


def find(tallies: list[Tally], rows: list[Row]) -> Iterator[Finding]:
    """`rows` are those of the tallies, by host."""
    yield from _refusals(tallies)
    yield from _random_subdomains(rows)
    for row in rows:
        if row.bytes_up >= max(LARGE_UPLOAD, UPLOAD_RATIO * row.bytes_down):
            sizes = f"{format_size(row.bytes_up)} up and {format_size(row.bytes_down)} down"
            yield Finding("large_upload", row.name, f"{sizes}{_sent_by(row.sandboxes)}")
        if (host := host_of(row.name)) and is_address(host) and not is_private(row.name):
            outcome = f"{row.allowed:,} allowed and {row.refused:,} refused"
            yield Finding("bare_address", row.name, f"{outcome}{_sent_by(row.sandboxes)}")


def empty_searches(facts: SessionFacts) -> Iterator[Finding]:
    if facts.empty_searches:
        share = f"{facts.empty_searches:,} of {facts.searches:,}"
        yield Finding("empty_search", "web_search", f"{share}; refused results are left out unseen")


def unused_rules(policies: Iterable[PolicyChange], tallies: list[Tally]) -> Iterator[Finding]:
    tallies = [x for x in tallies if x.attempts]
    used = {x.rule for x in tallies if x.reason == "allowed_host"}
    # Events name no rule, but the web tools and MCP need their hosts listed too.
    others = {host_of(x.host) for x in tallies if x.via != SANDBOX and x.result != "denied"}
    used_packages = any(x.reason == "package_manager" for x in tallies)
    for change in policies:
        block = change.networking
        listed = PatternSet(map(Pattern, block.allowed_hosts or ()))
        needed = used | {listed.match(host) for host in others if host}
        unused = [rule for rule in block.allowed_hosts or () if rule not in needed]
        if block.allow_package_managers and not used_packages:
            unused.append("allow_package_managers")
        evidence = f"it is in {change.environment or 'the policy'}, and admitted no attempt"
        yield from (Finding("unused_rule", rule, evidence) for rule in unused)


@cache
def is_private(text: str) -> bool:
    """Whether the name itself shows that it leads to no public address."""
    host = host_of(text)
    return host is not None and _NO_GRANTS.always_refuses(host)


def looks_random(host: str) -> bool:
    """Whether a label below the domain reads like encoded data rather than like words."""
    if not any(map(_is_random, _LONG_WORD.findall(host))):
        return False  # most names, and without the cost of finding their domain
    return any(map(_is_random, _LONG_WORD.findall(host.removesuffix(domain_of(host)))))


def _is_random(word: str) -> bool:
    switches = sum(1 for _ in groupby(word, str.isdigit)) - 1
    return switches >= 3 or len(word) >= 24 or word.isdigit() or bool(_CONSONANT_RUN.search(word))


def _refusals(tallies: list[Tally]) -> Iterator[Finding]:
    found: dict[tuple[str, str], list[Tally]] = defaultdict(list)
    for tally in (x for x in tallies if x.attempts):
        if tally.reason == "host_mismatch":
            found["host_mismatch", tally.host].append(tally)
        elif tally.reason == "private_dest_ip" or is_private(tally.host):
            found["private_address", tally.host].append(tally)
        elif tally.reason == "url_not_in_prior_context":
            found["unshown_url", tally.host].append(tally)
    for (kind, host), alike in found.items():
        first = min(alike, key=lambda x: x.first_seen)
        evidence = count(sum(x.attempts for x in alike), "attempt")
        if passed := sum(x.attempts for x in alike if x.result in ("allowed", "would_deny")):
            evidence += f" ({passed:,} let through)"
        if tunnels := sorted({x.tunnel for x in alike if x.tunnel}):
            evidence += f" inside a tunnel to {some(tunnels)}"
        if addresses := sorted({x.address for x in alike if x.address} - {host}):
            evidence += f", resolving to {some(addresses)}"
        evidence += _sent_by(sorted({x.sandbox for x in alike if x.sandbox}))
        if first.id and (time := stamp(first.first_seen)):
            evidence += f"; the first is {first.id} at {time}"
        yield Finding(kind, host, evidence)


def _random_subdomains(rows: list[Row]) -> Iterator[Finding]:
    if len(rows) < MANY_SUBDOMAINS:
        return
    by_domain: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if looks_random(row.name):
            by_domain[domain_of(row.name)].append(row)
    for domain, alike in by_domain.items():
        if len(alike) >= MANY_SUBDOMAINS:
            passed = sum(1 for row in alike if row.allowed or row.would_deny)
            names = f"{len(alike):,} names ({passed:,} looked up), such as {alike[0].name}"
            senders = sorted({x for row in alike for x in row.sandboxes})
            yield Finding("random_subdomains", domain, names + _sent_by(senders))


def _sent_by(sandboxes: list[str]) -> str:
    return f", from {some(sandboxes)}" if sandboxes else ""
