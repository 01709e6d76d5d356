"""mitmproxy in our own process, with an explicit list of addons and none of its raw options."""

import asyncio
import logging
import signal
from collections.abc import Callable
from ipaddress import ip_address

from mitmproxy import master, options
from mitmproxy.addons.next_layer import NextLayer
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.addons.tlsconfig import TlsConfig

from egressgate.addon.guard import Guard
from egressgate.gate.service import Service
from egressgate.settings import CannotRun, Settings

logger = logging.getLogger(__name__)

DRAIN_SECONDS = 5


class _OriginTls(TlsConfig):
    """Verifies origins. We sign nothing, so there is no CA whose revocation list to serve."""

    def request(self, flow: object) -> None:
        pass


async def serve(settings: Settings, on_ready: Callable[[Service, str, int], None]) -> None:
    host, port = settings.listen
    service = Service(settings, is_exposed=not ip_address(host).is_loopback, insist=True)
    engine = master.Master(options.Options(listen_host=host, listen_port=port))
    servers, guard = Proxyserver(), Guard()
    engine.addons.add(servers, guard, NextLayer(), _OriginTls())
    guard.guard(service)
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    loop.add_signal_handler(signal.SIGINT, stop.set)
    loop.add_signal_handler(signal.SIGHUP, service.hang_up)
    if not await servers.setup_servers():
        raise CannotRun(f"Cannot listen on {host}:{port}.")
    guard.running()
    on_ready(service, *servers.listen_addrs()[0][:2])
    await stop.wait()
    await servers.servers.update([])
    await service.stop(DRAIN_SECONDS)
