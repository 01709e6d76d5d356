"""Address classes, as pure functions. Nothing here opens a socket."""

from ipaddress import IPv6Address, ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egressgate.rules.address import AddressRules, is_public, parse_address

SPECIAL_IPV4 = [
    ip_network(text)
    for text in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "168.63.129.16/32"),
        *("169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24"),
        *("192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3"),
    )
]
EDGES = [x + step for n in SPECIAL_IPV4[1:-1] for x in (n[0], n[-1]) for step in (-1, 0, 1)]


def is_special(address):
    return any(address in network for network in SPECIAL_IPV4)


@pytest.mark.parametrize(
    "text",
    [
        *("0.0.0.0", "255.255.255.255", "169.254.169.254", "100.100.100.200", "192.0.0.192"),
        *("::", "::1", "fe80::1", "fec0::1", "fd00:ec2::254", "ff02::1", "2001:db8::1", "3fff::1"),
        *("::127.0.0.1", "::ffff:0:10.0.0.1", "64:ff9b:1::a00:1", "2002:a00:1::", "2001::a00:1"),
    ],
)
def test_not_public(text):
    assert not is_public(parse_address(text))


@pytest.mark.parametrize("text", ["11.0.0.1", "172.32.0.1", "2600::1", "2a00::1"])
def test_public(text):
    assert is_public(parse_address(text))


def test_the_edges_of_each_special_range():
    assert [x for x in EDGES if is_public(x) == is_special(x)] == []


@given(st.ip_addresses(v=4) | st.sampled_from(EDGES))
def test_ipv4_has_the_same_class_when_wrapped_in_ipv6(address):
    for text in (str(address), f"::ffff:{address}", f"64:ff9b::{address}"):
        assert is_public(parse_address(text)) != is_special(address)


@given(st.ip_addresses(v=4))
def test_6to4_is_never_public(address):
    assert not is_public(IPv6Address(b"\x20\x02" + address.packed + bytes(10)))


def test_a_grant_opens_only_its_range():
    rules = AddressRules(granted=(ip_network("10.1.0.0/16"),))
    tried = ["10.1.2.3", "::ffff:10.1.2.3", "10.2.0.1", "fd00::1"]
    assert [x for x in tried if rules.permits("db.example.com", x)] == tried[:2]


def test_a_pin_opens_its_address_only_for_its_name():
    rules = AddressRules(pinned={"db.example.com": ("10.0.0.5",)})
    assert rules.known_addresses("db.example.com") == ("10.0.0.5",)
    assert not rules.always_refuses("db.example.com")
    assert not rules.permits("db.example.com", "10.0.0.6")
    assert not rules.permits("api.example.com", "10.0.0.5")
    assert rules.always_refuses("10.0.0.5")


@pytest.mark.parametrize(
    ("host", "refused"),
    [("localhost", True), ("app.localhost", True), ("localhost.example.com", False)],
)
def test_localhost_needs_no_lookup(host, refused):
    assert AddressRules().always_refuses(host) is refused
