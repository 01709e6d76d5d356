"""The addresses that a policy refuses, as ranges for a target that can only list them."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, summarize_address_range

from egressgate.rules.address import IPV4_MAPPED, NAT64, NOT_PUBLIC, Address, AddressRules, Network

type _Span = tuple[int, int]  # the first address, and the one after the last


def refused_ranges(rules: AddressRules, version: int) -> list[tuple[Address, Address]]:
    """The first and last address of each range, in order. No two overlap or touch.

    IPv4-mapped addresses are left to the IPv4 ranges. Squid and Node see every IPv4 address in
    that form, so an IPv6 range that held them would refuse all of IPv4.
    """
    spans = _spans(NOT_PUBLIC, version)
    if version == 6:
        spans = _subtract(spans, _spans([IPV4_MAPPED, NAT64], 6))
        prefix = int(NAT64.network_address)
        spans += [(prefix + start, prefix + end) for start, end in _spans(NOT_PUBLIC, 4)]
    spans = _join(_subtract(spans, _spans(rules.granted, version)))
    address = IPv4Address if version == 4 else IPv6Address
    return [(address(start), address(end - 1)) for start, end in spans]


def refused_networks(rules: AddressRules) -> list[str]:
    """The same addresses, of both versions, in CIDR notation."""
    ranges = refused_ranges(rules, 4) + refused_ranges(rules, 6)
    return [str(network) for ends in ranges for network in summarize_address_range(*ends)]


def _spans(networks: Iterable[Network], version: int) -> list[_Span]:
    return [(int(x[0]), int(x[-1]) + 1) for x in networks if x.version == version]


def _subtract(spans: list[_Span], holes: list[_Span]) -> list[_Span]:
    for hole_start, hole_end in holes:
        spans = [
            (first, after)
            for start, end in spans
            for first, after in ((start, min(end, hole_start)), (max(start, hole_end), end))
            if first < after
        ]
    return spans


def _join(spans: list[_Span]) -> list[_Span]:
    joined: list[_Span] = []
    for start, end in sorted(spans):
        if joined and joined[-1][1] == start:
            start, _ = joined.pop()
        joined.append((start, end))
    return joined
