"""Who may use the proxy, and with how many connections."""

import resource
from ipaddress import ip_network

from egressgate.rules.address import Network, parse_address

MAX_CONNECTIONS = 8192

_PRIVATE = tuple(
    ip_network(text)
    for text in (
        *("127.0.0.0/8", "::1/128"),
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"),
        *("100.64.0.0/10", "169.254.0.0/16", "fe80::/10"),
    )
)


class Client:
    """One source address."""

    __slots__ = ("address", "connections", "is_trusted", "is_welcome")

    def __init__(self, peer: str, allowed: tuple[Network, ...]) -> None:
        address = parse_address(peer.partition("%")[0])
        self.address = str(address)
        self.connections = 0
        self.is_welcome = any(address in network for network in allowed or _PRIVATE)
        # A policy that lets everything out serves only loopback and the clients that were named.
        self.is_trusted = self.is_welcome and (bool(allowed) or address.is_loopback)


class Clients:
    def __init__(self, allowed: tuple[Network, ...]) -> None:
        self._allowed = allowed
        self._by_peer: dict[str, Client] = {}
        self._prune_at = 1024
        # A connection takes two descriptors, and one client must not be able to take them all.
        self.limit = min(MAX_CONNECTIONS, _raise_descriptor_limit() * 5 // 12)

    def get(self, peer: str) -> Client:
        client = self._by_peer.get(peer)
        if client is None:
            if len(self._by_peer) >= self._prune_at:
                self._by_peer = {key: x for key, x in self._by_peer.items() if x.connections}
                self._prune_at = 1024 + 2 * len(self._by_peer)
            client = self._by_peer[peer] = Client(peer, self._allowed)
        return client


def _raise_descriptor_limit() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 1 << 20 if hard == resource.RLIM_INFINITY else hard
    while wanted > soft:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return wanted
        except (OSError, ValueError):
            wanted //= 2  # macOS reports no hard limit, but has one
    return soft
