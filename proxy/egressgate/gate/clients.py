"""Who may use the proxy, as which sandbox, and with how many connections."""

import math
import resource
from copy import copy
from ipaddress import ip_network
from time import time
from weakref import WeakValueDictionary

from egressgate.gate.tokens import BadToken, verify
from egressgate.rules.address import parse_address
from egressgate.settings import Settings

MAX_CONNECTIONS = 8192
_MAX_REMEMBERED_TOKENS = 20_000

_PRIVATE = tuple(
    ip_network(text)
    for text in (
        *("127.0.0.0/8", "::1/128"),
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"),
        *("100.64.0.0/10", "169.254.0.0/16", "fe80::/10"),
    )
)


class Usage:
    """Shared by all of one sandbox's connections, or of one address's until they show a token."""

    __slots__ = ("__weakref__", "connections")

    def __init__(self) -> None:
        self.connections = 0


class Client:
    """One source address, or one sandbox at that address."""

    __slots__ = (
        "address",
        "environment",
        "expires",
        "is_trusted",
        "is_welcome",
        "key",
        "sandbox",
        "source",
        "usage",
    )

    def __init__(self, peer: str, settings: Settings, usage: Usage | None = None) -> None:
        address, allowed = parse_address(peer.partition("%")[0]), settings.allow_client
        ranges = [x for x in settings.sandbox_range if address in x[0]]
        self.address = str(address)
        self.usage = usage or Usage()
        self.environment = max(ranges, key=lambda x: x[0].prefixlen)[1] if ranges else None
        self.sandbox = self.address if ranges else None
        self.is_welcome = bool(ranges) or any(address in x for x in allowed or _PRIVATE)
        # An open policy serves only loopback, and the clients that were named or hold a token.
        self.is_trusted = self.is_welcome and (
            bool(allowed) or address.is_loopback or settings.is_fleet
        )
        self.source: Client | None = None
        """If a token made this client, the address as it is without one."""
        self.key: bytes | None = None
        self.expires = math.inf


class Clients:
    def __init__(self, settings: Settings) -> None:
        self.keys: tuple[bytes, ...] = ()
        self._settings = settings
        self._by_peer: dict[str, Client] = {}
        self._by_token: dict[tuple[Client, bytes | None], Client] = {}
        self._usages = WeakValueDictionary[str | tuple[str, str], Usage]()
        """By address, or by environment and sandbox. Each lasts while a client refers to it."""
        self._prune_at = 1024
        # A connection takes two descriptors, and one client must not be able to take them all.
        self.limit = min(MAX_CONNECTIONS, _raise_descriptor_limit() * 5 // 12)

    def get(self, peer: str) -> Client:
        client = self._by_peer.get(peer)
        if client is None:
            if len(self._by_peer) >= self._prune_at:
                self._by_peer = {key: x for key, x in self._by_peer.items() if x.usage.connections}
                self._prune_at = 1024 + 2 * len(self._by_peer)
            usage = self._usages.setdefault(peer, Usage())
            client = self._by_peer[peer] = Client(peer, self._settings, usage)
        return client

    def identify(self, source: Client, authorization: bytes | None) -> Client:
        """The sandbox that a request comes from. Raises `BadToken`."""
        client = self._by_token.get((source, authorization))
        if client and client.key in self.keys and time() < client.expires:
            return client
        if source.environment and not (authorization and self.keys):
            return source
        if not self.keys:
            raise BadToken("this address is in no --sandbox-range")
        claims = verify(authorization, self.keys)
        client = copy(source)
        client.sandbox, client.environment, client.expires, client.key = claims
        client.source = source
        client.usage = self._usages.setdefault((claims.environment, claims.sandbox), Usage())
        if len(self._by_token) >= _MAX_REMEMBERED_TOKENS:
            self._by_token.clear()
        self._by_token[source, authorization] = client
        return client

    def move(self, before: Client, client: Client) -> Client:
        """Count a connection as this client's, and return it; or a twin, if it has no room.

        The twin counts against its address. Otherwise refused connections would have no bound.
        """
        before.usage.connections -= 1
        if client.source and client.usage.connections >= self.limit:
            usage, client = client.source.usage, copy(client)
            client.usage = usage
        client.usage.connections += 1
        return client

    def count_connections(self) -> int:
        return sum(usage.connections for usage in self._usages.values())

    def is_revoked(self, client: Client) -> bool:
        return client.key is not None and client.key not in self.keys


def _raise_descriptor_limit() -> int:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 1 << 20 if hard == resource.RLIM_INFINITY else hard
    while wanted > soft:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return wanted
        except OSError, ValueError:
            wanted //= 2  # macOS reports no hard limit, but has one
    return soft
