"""Several workers on one port. Only the supervisor reads files, so all enforce the same rules."""

import asyncio
import logging
import socket
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from time import monotonic
from typing import Any

from egressgate.files.rulebook import Rulebook
from egressgate.fleet.channel import Channel
from egressgate.fleet.meter import Reading
from egressgate.fleet.ports import Ports
from egressgate.gate.keeper import Brief
from egressgate.gate.own_page import Refused, Sandbox
from egressgate.log.writer import LogWriter
from egressgate.settings import CannotRun

logger = logging.getLogger(__name__)

_RESTART_SECONDS = 1  # at least this long between two starts of one worker
_ANSWER_SECONDS = 2
_START_SECONDS = 120  # many may start at once on few cores
_OBEY_SECONDS = 30
_PING_SECONDS = 5


class _Hand:
    """A worker's process."""

    def __init__(self, process: asyncio.subprocess.Process, channel: Channel) -> None:
        self.process = process
        self.channel = channel
        self.is_serving = False
        self.reading = Reading()

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()


class Supervisor:
    def __init__(self, brief: Brief, writer: LogWriter, ports: Ports) -> None:
        self._brief = brief
        self._ports = ports
        self._own_ports = ports.numbers
        self._hands: dict[int, _Hand] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._of_the_dead = Reading()
        self._is_stopping = self._has_started = False
        self._log_fds = writer.share()

    @property
    def is_ready(self) -> bool:
        return any(hand.is_serving for hand in self._hands.values())

    @asynccontextmanager
    async def working(self, hurry: Callable[[], bool]) -> AsyncIterator[None]:
        keepers = [asyncio.create_task(self._keep(n)) for n in range(len(self._ports.proxy))]
        try:
            while sum(hand.is_serving for hand in self._hands.values()) < len(keepers):
                if (await asyncio.wait(keepers, timeout=0.02))[0]:
                    raise CannotRun("A worker could not start.")
            self._has_started = True
            yield
        finally:
            self._is_stopping = True
            self._ports.close_all_but_admin()
            self._tell_all("stop")
            while (await asyncio.wait(keepers, timeout=0.1))[1]:
                if hurry():
                    self._tell_all("stop")

    def enforce(self, rulebook: Rulebook) -> None:
        self._tell_all("enforce", rulebook)

    def reopen_log(self) -> None:
        self._tell_all("reopen_log")

    async def measure(self) -> Reading:
        """A dead worker's last reading still counts, so that no total ever falls."""
        for hand, reading in await self._ask_all("measure"):
            hand.reading = reading
        return Reading.sum([self._of_the_dead, *(x.reading for x in self._hands.values())])

    async def refusals(self, sandbox: Sandbox) -> list[Refused]:
        return [x for _, some in await self._ask_all("refusals", sandbox) for x in some]

    async def _keep(self, number: int) -> None:
        while not self._is_stopping:
            started = monotonic()
            try:
                status = await self._employ(number)
                ending = f"ended with status {status}" if status >= 0 else f"got signal {-status}"
            except OSError as error:
                ending = f"could not start: {error.strerror}"
            if self._is_stopping or not self._has_started:
                return
            self._of_the_dead.restarts += 1
            logger.error("A worker %s. Another takes its place.", ending)
            await asyncio.sleep(started + _RESTART_SECONDS - monotonic())

    async def _employ(self, number: int) -> int:
        fds = [x.fileno() for x in self._ports.of_worker(number)]
        ours, theirs = socket.socketpair()
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "egressgate.fleet.worker", str(theirs.fileno())),
                pass_fds=(theirs.fileno(), *self._log_fds, *fds),
                stdin=asyncio.subprocess.DEVNULL,
                start_new_session=True,  # a terminal's signals are for the supervisor
            )
        hand = self._hands[number] = _Hand(process, Channel(ours, self))
        overseeing = self._spawn(self._oversee(hand, fds))
        if self._is_stopping:
            hand.kill()
        await hand.channel.listen()
        del self._hands[number]
        self._of_the_dead = Reading.sum([self._of_the_dead, hand.reading.without_gauges()])
        try:
            return await process.wait()
        finally:
            overseeing.cancel()

    async def _oversee(self, hand: _Hand, fds: list[int]) -> None:
        """The kernel would go on giving a hung worker its share of the connections."""
        await self._tell(hand, "start", self._brief, fds, self._own_ports, self._log_fds)
        while hand.process.returncode is None:
            hand.is_serving = True
            await asyncio.sleep(_PING_SECONDS)
            await self._tell(hand, "ping")

    def _tell_all(self, method: str, *args: object) -> None:
        for hand in self._hands.values():
            self._spawn(self._tell(hand, method, *args))

    async def _tell(self, hand: _Hand, method: str, *args: object) -> None:
        """A worker that does not obey could be enforcing old rules, so it is replaced."""
        patience = _OBEY_SECONDS if hand.is_serving else _START_SECONDS
        try:
            await asyncio.wait_for(hand.channel.call(method, *args), patience)
        except ConnectionError, TimeoutError:
            hand.kill()
            await hand.process.wait()

    async def _ask_all(self, method: str, *args: object) -> list[tuple[_Hand, Any]]:
        hands = [hand for hand in self._hands.values() if hand.is_serving]
        calls = (asyncio.wait_for(x.channel.call(method, *args), _ANSWER_SECONDS) for x in hands)
        answers = await asyncio.gather(*calls, return_exceptions=True)
        return [x for x in zip(hands, answers, strict=True) if not isinstance(x[1], BaseException)]

    def _spawn(self, step: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(step)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
