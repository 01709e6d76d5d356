"""A gate's life: built from a brief, kept in step with the rules, and shut down."""

import asyncio
from collections.abc import Callable
from time import monotonic

from egressgate.files.rulebook import Rulebook
from egressgate.gate.gate import Gate
from egressgate.gate.keeper import POLL_SECONDS, Brief
from egressgate.gate.own_page import OwnPage
from egressgate.log.writer import LogWriter
from egressgate.net.chain import ChainedDialer
from egressgate.net.dial import Dialer
from egressgate.net.poller import make_poller

_GRACE_SECONDS = 1  # for a client that has connected, and whose request is on its way


class Service:
    """Needs a running loop."""

    def __init__(self, brief: Brief, writer: LogWriter) -> None:
        self.settings = brief.settings
        self.roots = brief.roots
        self.gate = Gate(brief, writer)
        upstream, poller = brief.settings.upstream_proxy, make_poller()
        self.dialer = ChainedDialer(poller, upstream) if upstream else Dialer(poller)
        self.own_page = OwnPage()
        if brief.settings.is_fleet:
            self.gate.own_page = self.own_page
            writer.observers.append(self.own_page.observe)
        self._writer = writer
        self._retrier = asyncio.create_task(self._retry_log())

    def enforce(self, rulebook: Rulebook) -> None:
        self.gate.enforce(rulebook)

    def reopen_log(self) -> None:
        self._writer.reopen()

    async def drain(self, seconds: float, give_up: Callable[[], bool]) -> None:
        """Give open transfers a moment to finish."""
        gate, start = self.gate, monotonic()
        while (waited := monotonic() - start) < seconds and not give_up():
            may_ask = waited < _GRACE_SECONDS and gate.clients.count_connections()
            if not (gate.is_busy or may_ask):
                return
            await asyncio.sleep(0.02)

    async def stop(self) -> None:
        """Cut and log whatever is still open."""
        self._retrier.cancel()
        await self.gate.shut()

    async def _retry_log(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if self._writer.backlog:
                self._writer.flush()
