"""From an allowed name to the addresses that may be dialled for it."""

import asyncio
import math
import socket
from itertools import chain, zip_longest
from time import monotonic

import aiodns
import pycares
from msgspec import Struct

from egressgate.rules.address import AddressRules, parse_address
from egressgate.rules.host import Host

LOOKUP_SECONDS = 10
MIN_TTL, MAX_TTL = 1, 300
MAX_CACHED = 20_000
MAX_ADDRESSES = 16

_NO_SORT = 1 << 7  # ARES_AI_NOSORT: sorting opens a socket towards each address, checked or not


class Answer(Struct, frozen=True, gc=False):
    """Addresses that have passed the check; or else one that has not, or else an error."""

    addresses: tuple[str, ...] = ()
    refused: str | None = None
    error: str | None = None
    expires: float = math.inf


class Resolver:
    def __init__(self, rules: AddressRules, servers: tuple[str, ...]) -> None:
        self._rules = rules
        self._cache: dict[Host, Answer] = {}
        self._lookups: dict[Host, asyncio.Task[Answer]] = {}
        # Search domains would look up names that the policy never saw.
        self._dns = aiodns.DNSResolver(
            servers, flags=pycares.ARES_FLAG_NOSEARCH | pycares.ARES_FLAG_EDNS
        )

    def known(self, host: Host, now: float) -> Answer | None:
        """The answer, if it takes no lookup."""
        answer = self._cache.get(host)
        if answer is not None and now < answer.expires:
            return answer
        if addresses := self._rules.known_addresses(host):
            return self._remember(host, self._check(host, addresses, math.inf))
        return None

    async def look_up(self, host: Host) -> Answer:
        """Everyone who waits for one name shares one lookup."""
        if (task := self._lookups.get(host)) is None:
            task = self._lookups[host] = asyncio.create_task(self._look_up(host))
            task.add_done_callback(lambda _: self._lookups.pop(host))
        return await asyncio.shield(task)

    async def close(self) -> None:
        """Make the lookups that are under way fail at once."""
        await self._dns.close()

    async def _look_up(self, host: Host) -> Answer:
        try:
            async with asyncio.timeout(LOOKUP_SECONDS):
                result = await self._dns.getaddrinfo(host, type=socket.SOCK_STREAM, flags=_NO_SORT)
        except (TimeoutError, aiodns.error.DNSError) as error:
            timed_out = (
                isinstance(error, TimeoutError) or error.args[0] == aiodns.error.ARES_ETIMEOUT
            )
            answer = Answer(
                error="dns_timeout" if timed_out else "dns_error", expires=monotonic() + MIN_TTL
            )
        else:
            addresses = tuple(node.addr[0].decode() for node in result.nodes)
            ttl = min([MAX_TTL, *(x.ttl for x in result.nodes), *(x.ttl for x in result.cnames)])
            answer = self._check(host, addresses, monotonic() + max(ttl, MIN_TTL))
        return self._remember(host, answer)

    def _check(self, host: Host, found: tuple[str, ...], expires: float) -> Answer:
        addresses = list(dict.fromkeys(str(parse_address(x)) for x in found))
        permitted = [x for x in addresses if self._rules.permits(host, x)]
        if permitted:
            return Answer(_alternate_families(permitted)[:MAX_ADDRESSES], expires=expires)
        if addresses:
            return Answer(refused=addresses[0], expires=expires)
        return Answer(error="dns_error", expires=expires)

    def _remember(self, host: Host, answer: Answer) -> Answer:
        if len(self._cache) >= MAX_CACHED:
            self._cache.clear()
        self._cache[host] = answer
        return answer


def _alternate_families(addresses: list[str]) -> tuple[str, ...]:
    """RFC 8305, 4. IPv4 leads, because most container networks have no IPv6 route."""
    pairs = zip_longest((x for x in addresses if ":" not in x), (x for x in addresses if ":" in x))
    return tuple(filter(None, chain.from_iterable(pairs)))
