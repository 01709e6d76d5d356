"""Which IP addresses may be dialled."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from egressgate.rules.host import Host, is_address

type Address = IPv4Address | IPv6Address
type Network = IPv4Network | IPv6Network

_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# What `is_global` lets through, in some or all of the Pythons that we support.
_NOT_PUBLIC = tuple(
    ip_network(text)
    for text in (
        "192.0.0.0/24",  # protocol assignments, and one cloud's metadata service
        "192.88.99.0/24",  # 6to4 relays
        "168.63.129.16/32",  # Azure's host endpoint
        "224.0.0.0/4",  # multicast
        "2001::/23",  # protocol assignments, Teredo among them
        "2002::/16",  # 6to4, which wraps any IPv4 address
        "3fff::/20",  # documentation
    )
)


def parse_address(text: str) -> Address:
    """Read an address, seeing IPv4 through its IPv6 mapping."""
    address = ip_address(text)
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not any(address in network for network in _NOT_PUBLIC)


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
