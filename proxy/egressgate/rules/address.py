"""Which IP addresses may be dialled."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from egressgate.rules.host import Host, is_address

type Address = IPv4Address | IPv6Address
type Network = IPv4Network | IPv6Network

IPV4_MAPPED = IPv6Network("::ffff:0:0/96")
NAT64 = IPv6Network("64:ff9b::/96")
# All that is not public unicast, except that an address in the two ranges above is judged by the
# IPv4 address that it wraps. Python's `is_global` lets some of these through.
NOT_PUBLIC = tuple(
    ip_network(text)
    for text in (
        "0.0.0.0/8",  # this network
        "10.0.0.0/8",  # private
        "100.64.0.0/10",  # carrier-grade NAT
        "127.0.0.0/8",  # loopback
        "168.63.129.16/32",  # Azure's host endpoint
        "169.254.0.0/16",  # link-local, with most clouds' metadata services
        "172.16.0.0/12",  # private
        "192.0.0.0/24",  # protocol assignments, and one cloud's metadata service
        "192.0.2.0/24",  # documentation
        "192.88.99.0/24",  # 6to4 relays
        "192.168.0.0/16",  # private
        "198.18.0.0/15",  # benchmarking
        "198.51.100.0/24",  # documentation
        "203.0.113.0/24",  # documentation
        "224.0.0.0/3",  # multicast, reserved and broadcast
        "::/3",  # below global unicast, with loopback
        "2001::/23",  # protocol assignments, Teredo among them
        "2001:db8::/32",  # documentation
        "2002::/16",  # 6to4, which wraps any IPv4 address
        "3fff::/20",  # documentation
        "4000::/2",  # above global unicast
        "8000::/1",  # likewise, with unique local, link-local and multicast
    )
)


def parse_address(text: str) -> Address:
    """Read an address, seeing IPv4 through its IPv6 mapping."""
    address = ip_address(text)
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address


def is_public(address: Address) -> bool:
    if address in NAT64:
        address = IPv4Address(address.packed[-4:])
    return not any(address in network for network in NOT_PUBLIC)


@dataclass(frozen=True)
class AddressRules:
    """Public addresses, and the others that the operator has granted. No environment can."""

    granted: tuple[Network, ...] = ()
    pinned: Mapping[Host, tuple[str, ...]] = field(default_factory=dict)

    def permits(self, host: Host, address: str) -> bool:
        parsed = parse_address(address)
        return (
            is_public(parsed)
            or any(parsed in network for network in self.granted)
            or address in self.pinned.get(host, ())
        )

    def known_addresses(self, host: Host) -> tuple[str, ...]:
        """Where the host leads, if that needs no lookup."""
        if host in self.pinned:
            return self.pinned[host]
        if is_address(host):
            return (host,)
        if host.rpartition(".")[2] == "localhost":  # RFC 6761, 6.3
            return ("127.0.0.1", "::1")
        return ()

    def always_refuses(self, host: Host) -> bool:
        addresses = self.known_addresses(host)
        return bool(addresses) and not any(self.permits(host, x) for x in addresses)
