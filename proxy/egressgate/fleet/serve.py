"""The proxy, from its options to its exit."""

import asyncio
import logging
import shlex
import signal
from contextlib import AsyncExitStack
from ipaddress import ip_address

from egressgate.files.problems import printable
from egressgate.fleet.admin import Admin
from egressgate.fleet.crew import Crew
from egressgate.fleet.ports import Ports
from egressgate.fleet.supervisor import Supervisor
from egressgate.gate.keeper import Brief, Keeper
from egressgate.gate.own_page import OWN_NAME
from egressgate.rules.host import format_authority
from egressgate.settings import Settings, reachable

logger = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    """Run until SIGTERM or SIGINT. Raises `InvalidFile` or `CannotRun`."""
    hosts = [address[0] for address in (settings.listen, settings.transparent) if address]
    keeper = Keeper(settings, is_exposed=not all(ip_address(x).is_loopback for x in hosts))
    asyncio.run(_serve(keeper, Ports.open(settings)))


async def _serve(keeper: Keeper, ports: Ports) -> None:
    loop, signals = asyncio.get_running_loop(), asyncio.Queue[int]()
    loop.add_signal_handler(signal.SIGHUP, keeper.hang_up)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, signals.put_nowait, number)

    keeper.announce()
    async with AsyncExitStack() as stack:
        crew = _crew(keeper, ports)
        admin = Admin(keeper, crew)
        if ports.admin:
            await stack.enter_async_context(admin.serving(ports.admin))
        await stack.enter_async_context(crew.working(hurry=lambda: not signals.empty()))
        keeper.follow(crew)
        stack.callback(keeper.stop)
        admin.is_accepting = True
        _greet(ports, keeper.brief)
        await signals.get()
        admin.is_accepting = False


def _crew(keeper: Keeper, ports: Ports) -> Crew:
    if len(ports.proxy) > 1:
        return Supervisor(keeper.brief, keeper.writer, ports)
    from egressgate.fleet.worker import Worker  # a supervisor has no need of mitmproxy

    return Worker(keeper.brief, keeper.writer, ports.of_worker(0), ports.numbers)


def _greet(ports: Ports, brief: Brief) -> None:
    if ports.transparent:
        where = format_authority(*ports.transparent[0].getsockname()[:2])
        logger.info("Redirected traffic goes to %s.", where)
    if ports.admin:
        where = format_authority(*ports.admin.getsockname()[:2])
        logger.info("Health and metrics are at http://%s/metrics.", where)
    host, port = ports.proxy[0].getsockname()[:2]
    url = f"http://{reachable(host, port)}"
    if key := brief.settings.token_key:
        environment = min(map(str, brief.rulebook.policies))
        options = "--token-key", str(key), "--sandbox", "demo", "--environment", environment
        url = f'"$(egressgate token {printable(shlex.join(options))} --proxy {url})"'
    logger.info(
        "egressgate is listening on %s. Try it:\n  curl -i -x %s http://%s/",
        format_authority(host, port),
        url,
        OWN_NAME if brief.settings.is_fleet else "blocked.example.net",
    )
