"""One gate with its listener. Under `--workers` this module is also each worker's program."""

import asyncio
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from egressgate.files.rulebook import Rulebook
from egressgate.fleet.channel import Channel
from egressgate.fleet.meter import Meter, Reading
from egressgate.gate.keeper import Brief
from egressgate.gate.own_page import Refused, Sandbox
from egressgate.gate.service import Service
from egressgate.listener.arrival import before_redirection
from egressgate.listener.host import hosting
from egressgate.listener.listener import Entrance
from egressgate.log.messages import show_messages
from egressgate.log.writer import LogWriter


class Worker:
    is_ready = True

    def __init__(
        self, brief: Brief, writer: LogWriter, socks: list[socket.socket], own_ports: set[int]
    ) -> None:
        """The first socket is the proxy's, and any other is for redirected traffic."""
        self.service = Service(brief, writer)
        self.service.gate.own_ports.update(own_ports)
        self._entrances = [
            Entrance(socks[0]),
            *(Entrance(x, before_redirection) for x in socks[1:]),
        ]
        self._meter = Meter(self.service.gate)
        if brief.settings.admin:
            writer.observers.append(self._meter.observe)

    def working(self, hurry: Callable[[], bool]) -> AbstractAsyncContextManager[object]:
        return hosting(self.service, self._entrances, hurry)

    def enforce(self, rulebook: Rulebook) -> None:
        self.service.enforce(rulebook)

    def reopen_log(self) -> None:
        self.service.reopen_log()

    async def measure(self) -> Reading:
        return self._meter.read()

    async def refusals(self, sandbox: Sandbox) -> list[Refused]:
        return await self.service.own_page.remembered(sandbox)


class _Hired:
    """What a supervisor can ask of this process."""

    def __init__(self, control: socket.socket) -> None:
        self.channel = Channel(control, self)
        self.stops = asyncio.Queue[None]()
        self.worker: asyncio.Future[Worker] = asyncio.get_running_loop().create_future()
        self.is_serving = asyncio.Event()

    async def start(
        self, brief: Brief, fds: list[int], own_ports: set[int], log_fds: tuple[int, int]
    ) -> None:
        writer = LogWriter(brief.settings.log, log_fds)
        worker = Worker(brief, writer, [socket.socket(fileno=fd) for fd in fds], own_ports)
        worker.service.own_page.gather = self._gather
        self.worker.set_result(worker)
        await self.is_serving.wait()

    async def ping(self) -> None:
        """The answer shows that the loop still turns."""

    async def stop(self) -> None:
        self.stops.put_nowait(None)

    async def enforce(self, rulebook: Rulebook) -> None:
        (await self.worker).enforce(rulebook)

    async def reopen_log(self) -> None:
        (await self.worker).reopen_log()

    async def measure(self) -> Reading:
        return await (await self.worker).measure()

    async def refusals(self, sandbox: Sandbox) -> list[Refused]:
        return await (await self.worker).refusals(sandbox)

    async def _gather(self, sandbox: Sandbox) -> list[Refused]:
        try:
            return list(await self.channel.call("refusals", sandbox))
        except ConnectionError:  # the supervisor has died, and we are draining
            return await self.refusals(sandbox)


async def _work(control: socket.socket) -> None:
    hired = _Hired(control)
    # Without a supervisor the rules would go stale, so a worker never outlives it.
    listening = asyncio.create_task(hired.channel.listen())
    listening.add_done_callback(lambda _: hired.stops.put_nowait(None))
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, hired.stops.put_nowait, None)
    either: list[asyncio.Future[Any]] = [hired.worker, listening]
    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    if listening.done():
        return
    async with hired.worker.result().working(hurry=lambda: hired.stops.qsize() > 1):
        hired.is_serving.set()
        await hired.stops.get()


if __name__ == "__main__":
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # it may go to a whole service; we are told
    show_messages()
    asyncio.run(_work(socket.socket(fileno=int(sys.argv[1]))))
