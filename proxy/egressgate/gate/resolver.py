"""From an allowed name to the addresses that may be dialled for it."""

import asyncio
import math
import socket
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_network
from itertools import chain, zip_longest
from time import monotonic

import pycares
from msgspec import Struct
from pycares.errno import ARES_ETIMEOUT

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
    def __init__(
        self, rules: AddressRules, servers: tuple[str, ...], *, may_search: bool = False
    ) -> None:
        self._rules = rules
        self._cache: dict[Host, Answer] = {}
        self._lookups: dict[Host, asyncio.Task[Answer]] = {}
        self._loop = asyncio.get_running_loop()
        self._is_flush_due = False
        # Search domains would look up names that the policy never saw.
        flags = pycares.ARES_FLAG_EDNS | (0 if may_search else pycares.ARES_FLAG_NOSEARCH)
        self._dns = pycares.Channel(servers=servers, flags=flags)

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

    def cancel(self) -> None:
        """Make the lookups that are under way fail at once."""
        self._dns.cancel()

    async def _look_up(self, host: Host) -> Answer:
        replies = asyncio.Queue[tuple[pycares.AddrInfoResult | None, int | None]]()

        def on_reply(result: pycares.AddrInfoResult | None, error: int | None) -> None:
            with suppress(RuntimeError):  # this is c-ares's thread, which can outlive the loop
                self._loop.call_soon_threadsafe(replies.put_nowait, (result, error))

        try:
            async with asyncio.timeout(LOOKUP_SECONDS):
                error: int | None = ARES_ETIMEOUT
                while error == ARES_ETIMEOUT:  # after a few quick answers, c-ares waits under 2 s
                    self._dns.getaddrinfo(
                        host, None, type=socket.SOCK_STREAM, flags=_NO_SORT, callback=on_reply
                    )
                    result, error = await replies.get()
        except TimeoutError:
            result, error = None, ARES_ETIMEOUT
        if not self._is_flush_due:
            self._is_flush_due = True
            self._loop.call_later(MIN_TTL / 2, self._flush_second_cache)

        if result and result.nodes:
            addresses = tuple(node.addr[0].decode() for node in result.nodes)
            ttl = min(MAX_TTL, *(x.ttl for x in result.nodes), *(x.ttl for x in result.cnames))
            answer = self._check(host, addresses, monotonic() + max(ttl, MIN_TTL))
        else:
            cause = "dns_timeout" if error == ARES_ETIMEOUT else "dns_error"
            answer = Answer(error=cause, expires=monotonic() + MIN_TTL)
        return self._remember(host, answer)

    def _flush_second_cache(self) -> None:
        """c-ares keeps any number of replies for an hour, and pycares cannot turn that off."""
        self._is_flush_due = False
        self._dns.reinit()

    def _check(self, host: Host, found: tuple[str, ...], expires: float) -> Answer:
        addresses = list(dict.fromkeys(str(parse_address(x)) for x in found))
        permitted = [x for x in addresses if self._rules.permits(host, x)]
        if permitted:
            return Answer(_alternate_families(permitted)[:MAX_ADDRESSES], expires=expires)
        return Answer(refused=addresses[0], expires=expires)

    def _remember(self, host: Host, answer: Answer) -> Answer:
        if len(self._cache) >= MAX_CACHED:
            self._cache.clear()
        self._cache[host] = answer
        return answer


class ChainedResolver(Resolver):
    """Every host leads to the upstream proxy, which looks it up. We look up only that proxy.

    A host that is a refused address, or always stands for one, is still refused.
    """

    def __init__(self, rules: AddressRules, servers: tuple[str, ...], upstream: Host) -> None:
        anywhere = ip_network("0.0.0.0/0"), ip_network("::/0")
        super().__init__(AddressRules(anywhere, rules.pinned), servers, may_search=True)
        self._refuses = lru_cache(4096)(rules.always_refuses)
        self._known_addresses = rules.known_addresses
        self._upstream = upstream

    def known(self, host: Host, now: float) -> Answer | None:
        if self._refuses(host):
            return Answer(refused=self._known_addresses(host)[0])
        return _about_upstream(super().known(self._upstream, now))

    async def look_up(self, host: Host) -> Answer:
        return _about_upstream(await super().look_up(self._upstream))


def _about_upstream[T: (Answer, Answer | None)](answer: T) -> T:
    return Answer(error="upstream_proxy_unreachable") if answer and answer.error else answer


def _alternate_families(addresses: list[str]) -> tuple[str, ...]:
    """RFC 8305, 4. IPv4 leads, because most container networks have no IPv6 route."""
    pairs = zip_longest((x for x in addresses if ":" not in x), (x for x in addresses if ":" in x))
    return tuple(filter(None, chain.from_iterable(pairs)))
