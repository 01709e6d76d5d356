"""mitmproxy in our own process, with an explicit list of addons and none of its raw options."""

import gc
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from mitmproxy import master, options
from mitmproxy.addons.proxyserver import Proxyserver

from egressgate.addon.guard import Guard
from egressgate.addon.handover import OriginTls
from egressgate.gate.service import Service
from egressgate.listener.listener import Entrance, Listener
from egressgate.listener.mode import EgressgateInstance

DRAIN_SECONDS = 5


@asynccontextmanager
async def hosting(
    service: Service, entrances: list[Entrance], hurry: Callable[[], bool]
) -> AsyncIterator[Listener]:
    """Serve while the block runs. Open transfers then get a moment, unless `hurry` says not."""
    servers, guard = Proxyserver(), Guard()
    master.Master(options.Options()).addons.add(servers, guard, OriginTls())
    guard.guard(service)
    instance = EgressgateInstance.make("egressgate", servers)
    instance.entrances = entrances
    await instance.start()
    gc.set_threshold(20_000)  # only HTTP/2 leaves cycles, and `Handover` sees to those
    gc.freeze()  # the collector need never again walk mitmproxy's modules, or the first policy
    assert instance.listener
    try:
        yield instance.listener
    finally:
        await instance.stop()
        await service.drain(DRAIN_SECONDS, give_up=hurry)
        await service.stop()
