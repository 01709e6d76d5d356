"""The proxy's lookup and address check, for callers that have no event loop, or a busy one."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from egressgate.gate.resolver import Answer, Resolver
from egressgate.rules.address import AddressRules
from egressgate.rules.host import Host


def look_up(host: Host, rules: AddressRules, servers: tuple[str, ...], seconds: float) -> Answer:
    async def ask() -> Answer:
        resolver = Resolver(rules, servers)
        try:
            known = resolver.known(host, monotonic())
            return known or await asyncio.wait_for(resolver.look_up(host), seconds)
        except TimeoutError:
            return Answer(error="dns_timeout")
        finally:
            resolver.cancel()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, ask()).result()
