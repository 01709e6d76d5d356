"""mitmproxy in our own process, with an explicit list of addons and none of its raw options."""

import asyncio
import gc
import logging
import os
import signal
from ipaddress import ip_address

from mitmproxy import master, options
from mitmproxy.addons.proxyserver import Proxyserver

from egressgate.addon.guard import Guard
from egressgate.gate.service import Service
from egressgate.listener.mode import EgressgateInstance
from egressgate.rules.host import format_authority
from egressgate.settings import CannotRun, Settings

logger = logging.getLogger(__name__)

DRAIN_SECONDS = 5


def serve(settings: Settings) -> None:
    """Run the proxy until SIGTERM or SIGINT. Raises `InvalidFile` or `CannotRun`."""
    asyncio.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    host, port = settings.listen
    service = Service(settings, is_exposed=not ip_address(host).is_loopback, insist=True)
    servers, guard = Proxyserver(), Guard()
    master.Master(options.Options()).addons.add(servers, guard)
    guard.guard(service)

    loop, signals = asyncio.get_running_loop(), asyncio.Queue[int]()
    loop.add_signal_handler(signal.SIGHUP, service.hang_up)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, signals.put_nowait, number)

    instance = EgressgateInstance.make(f"egressgate@{host}:{port}", servers)
    try:
        await instance.start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        where = format_authority(host, port)
        raise CannotRun(
            f"Cannot listen on {where}: {cause}. Choose another with --listen."
        ) from None
    service.start()
    port = instance.listen_addrs[0][1]
    service.gate.own_ports.add(port)
    gc.set_threshold(20_000)  # connections leave no cycles, so collecting often finds nothing
    gc.freeze()  # the collector need never again walk mitmproxy's modules, or the first policy
    _greet(host, port)

    await signals.get()
    await instance.stop()
    await service.drain(DRAIN_SECONDS, give_up=lambda: not signals.empty())
    await service.stop()


def _greet(host: str, port: int) -> None:
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    logger.info(
        "egressgate is listening on %s. Try it:\n  curl -i -x http://%s http://blocked.example.net/",
        format_authority(host, port),
        format_authority(reachable, port),
    )
