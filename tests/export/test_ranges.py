"""The refused ranges, as pure functions. Nothing here opens a socket."""

from ipaddress import IPv6Address, ip_network
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egressgate.parity.export.ranges import refused_networks, refused_ranges
from egressgate.rules.address import IPV4_MAPPED, NAT64, NOT_PUBLIC, AddressRules, is_public

GRANTS = [
    [],
    ["10.1.0.0/16", "10.1.2.0/24", "127.0.0.1", "fd00::/8", "11.0.0.0/8"],
    ["0.0.0.0/0"],
    ["::/0"],
    ["64:ff9b::a00:0/120", "::ffff:10.0.0.0/104"],
]


def edges(networks):
    for network in networks:
        for number in (int(end) + step for end in (network[0], network[-1]) for step in (-1, 0, 1)):
            if 0 <= number < 2**network.max_prefixlen:
                yield type(network[0])(number)


@pytest.mark.parametrize("grants", GRANTS)
def test_the_ranges_are_what_the_proxy_refuses(grants):
    rules = AddressRules(tuple(map(ip_network, grants)))
    networks = [ip_network(x) for x in refused_networks(rules)]
    tried = set(edges([*NOT_PUBLIC, *rules.granted, NAT64, *networks]))
    tried |= {IPv6Address(int(NAT64[0]) + int(x)) for x in tried if x.version == 4}
    for address in (x for x in tried if x not in IPV4_MAPPED):
        is_listed = any(address in network for network in networks)
        assert is_listed != rules.permits("example.com", str(address)), address
    assert not any(x.overlaps(IPV4_MAPPED) for x in networks if x.version == 6)
    for version in (4, 6):
        assert all(int(a[1]) + 1 < int(b[0]) for a, b in pairwise(refused_ranges(rules, version)))


@given(st.ip_addresses() | st.sampled_from(list(edges(NOT_PUBLIC))))
def test_the_table_holds_all_that_python_calls_private(address):
    assert address.is_global or not is_public(address)
