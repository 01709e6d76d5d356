"""ACL and `http_access` lines for Squid.

Squid's `.example.com` matches `example.com` too, so a wildcard is two ACLs: in that domain, and
not its apex. That is right only among wildcards of which none covers another, which is also what
Squid's search tree needs. A regular expression would say it in one, but those are tried in turn.

An ACL with `-n` looks nothing up. Only the address guard lacks it, and that comes after every
refusal by name.
"""

from collections.abc import Iterable, Iterator
from ipaddress import summarize_address_range

from egressgate.parity.export.entries import Entries, is_literal, is_wildcard, outermost
from egressgate.parity.export.ranges import refused_ranges
from egressgate.parity.export.result import Export, commented
from egressgate.rules.address import Address
from egressgate.rules.pattern import Pattern, base_of
from egressgate.rules.policy import Policy

_USAGE = (
    "Include this file in squid.conf before any `http_access allow` line. It decides every "
    "request, so no `http_access` line after it is reached."
)
_NOTES = [
    "Squid does not look inside a CONNECT tunnel: any protocol and any TLS name can go to an "
    "allowed host.",
    "Squid refuses a name that has any private address, even beside public ones. It reads its DNS "
    "cache again to dial, so an answer that changes at that moment goes unchecked.",
    "These rules serve any client. Refuse strangers first, as with `http_access deny !localnet`.",
]
_ONLY_THE_WEB = [
    "# Only HTTP and tunnels, and only to a well-formed host.",
    "acl egressgate_connect method CONNECT",
    "acl egressgate_web proto HTTP HTTPS",
    r"acl egressgate_host dstdom_regex -n -i ^[a-z0-9_-]+(\.[a-z0-9_-]+)*$ ^\[[0-9a-f:.]+]$",
    "http_access deny manager",
    "http_access deny !egressgate_connect !egressgate_web",
    "http_access deny !egressgate_host",
]


def export(policy: Policy) -> Export:
    entries = Entries(policy)
    return commented(policy, _USAGE, entries.notes + _NOTES, _rules(policy, entries.allowed))


def _rules(policy: Policy, allowed: list[Pattern]) -> Iterator[str]:
    is_limited = policy.networking.type == "limited"
    if is_limited and not allowed:
        yield "http_access deny all"
        return
    yield from _ONLY_THE_WEB
    if policy.blocklist:
        yield "\n# The blocklist."
        yield from _any_host_of("egressgate_blocked", policy.blocklist)
        yield "http_access deny egressgate_blocked"
    if is_limited:
        yield "\n# The allowed hosts. A wildcard is its domain without its apex."
        yield from _any_host_of("egressgate_allowed", allowed)
        yield "http_access deny !egressgate_allowed"
    yield "\n# Addresses that are not public. No name is looked up before this point."
    for version in (4, 6):
        name = f"egressgate_private_ipv{version}"
        if ranges := refused_ranges(policy.addresses, version):
            yield from (f"acl {name} dst {_range(*ends)}" for ends in ranges)
            yield f"http_access deny {name}"
    yield f"\nhttp_access allow {'egressgate_allowed' if is_limited else 'egressgate_host'}"
    yield "http_access deny all"


def _any_host_of(name: str, patterns: Iterable[Pattern]) -> Iterator[str]:
    """Define an ACL that matches what a `PatternSet` would. `--` lets a name begin with `-`."""
    patterns = outermost(patterns)
    if names := [x for x in patterns if not (is_wildcard(x) or is_literal(x))]:
        yield from (f"acl {name}_name dstdomain -n -- {x}" for x in names)
        yield f"acl {name} any-of {name}_name"
    if domains := [base_of(x) for x in patterns if is_wildcard(x)]:
        yield from (f"acl {name}_domain dstdomain -n -- .{x}" for x in domains)
        yield from (f"acl {name}_apex dstdomain -n -- {x}" for x in domains)
        yield f"acl {name}_wildcard all-of {name}_domain !{name}_apex"
        yield f"acl {name} any-of {name}_wildcard"
    if addresses := [x for x in patterns if is_literal(x)]:
        yield from (f"acl {name}_address dst -n {x}" for x in addresses)
        yield f"acl {name} any-of {name}_address"


def _range(first: Address, last: Address) -> str:
    network, *more = summarize_address_range(first, last)
    return f"{first}-{last}" if more else str(network)
