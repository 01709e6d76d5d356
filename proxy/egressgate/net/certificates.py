"""A certificate for each host whose TLS is opened.

Making one takes a millisecond or more, so it is done on a thread, with the askers taking turns.
"""

import asyncio
import ssl
from collections import OrderedDict
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from time import time
from weakref import WeakValueDictionary

from cryptography import x509
from mitmproxy import certs

from egressgate.files.authority import Authority
from egressgate.files.memory import memory_file
from egressgate.rules.host import Host, is_address

MAX_CACHED = 512  # of allowed hosts, and as many of refused ones, which cannot push those out
MAX_SESSIONS = 32
_RENEW_SECONDS = 24 * 3600


class Certificates:
    def __init__(self, authority: Authority) -> None:
        self._key_pem = authority.key
        self._intermediates = b"".join(authority.intermediates)
        self._key = certs.load_pem_private_key(authority.key, None)
        self._issuer = x509.load_pem_x509_certificate(authority.chain[0])
        self._caches = [OrderedDict[Host, tuple[ssl.SSLContext, float]]() for _ in range(2)]
        self._turns = WeakValueDictionary[Hashable, asyncio.Lock]()
        self._thread = ThreadPoolExecutor(1)

    def cached(self, host: Host, *, is_allowed: bool) -> ssl.SSLContext | None:
        cache = self._caches[is_allowed]
        context, stale_at = cache.get(host, (None, 0))
        if time() > stale_at:
            return None
        cache.move_to_end(host)
        return context

    async def make(self, host: Host, asker: Hashable, *, is_allowed: bool) -> ssl.SSLContext:
        async with self._turns.setdefault((asker, is_allowed), asyncio.Lock()):
            if context := self.cached(host, is_allowed=is_allowed):
                return context
            loop = asyncio.get_running_loop()
            context = await loop.run_in_executor(self._thread, self._make, host)
            cache = self._caches[is_allowed]
            cache[host] = context, time() + _RENEW_SECONDS
            if len(cache) > MAX_CACHED:
                cache.popitem(last=False)
            return context

    def trim_sessions(self, host: Host) -> None:
        """Call this after a handshake.

        For TLS 1.2 clients that take no tickets, OpenSSL keeps up to 20,480 sessions in each
        context. `ssl` cannot turn that off, so a context that has gathered many is dropped.
        """
        for cache in self._caches:
            if host in cache and cache[host][0].session_stats()["number"] > MAX_SESSIONS:
                del cache[host]

    def _make(self, host: Host) -> ssl.SSLContext:
        name = x509.IPAddress(ip_address(host)) if is_address(host) else x509.DNSName(host)
        leaf = certs.dummy_cert(self._key, self._issuer, host, x509.GeneralNames([name]))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1", "h2"])  # in the order that we prefer
        context.options |= ssl.OP_NO_RENEGOTIATION
        context.num_tickets = 1
        with memory_file(self._key_pem + leaf.to_pem() + self._intermediates) as path:
            context.load_cert_chain(path)
        return context
