"""The gate's books: what it has promised, and that each outcome is logged before it is given.

Outcomes are held until the end of the loop's turn. One write then logs them all, and only after it
are they handed out. `Gate` inherits this, so that a request pays for no call between the two.
"""

import asyncio
import logging
from collections.abc import Coroutine

from egressgate.gate.clients import Client
from egressgate.gate.inspector import HINTS
from egressgate.gate.journal import Journal
from egressgate.gate.permit import Asker, Outcome, Permit
from egressgate.gate.refusal import Refusal, failure, refusal
from egressgate.log.records import Kind
from egressgate.log.writer import LogWriter
from egressgate.rules.host import Host
from egressgate.rules.policy import Reason
from egressgate.wire.request import Request

logger = logging.getLogger(__name__)

LOG_FAILING = "the decision log cannot be written"


class Ledger:
    def __init__(self, writer: LogWriter) -> None:
        self.journal = Journal(writer)
        self.permits: dict[str, Permit] = {}
        self._loop = asyncio.get_running_loop()
        self._errands: set[asyncio.Task[None]] = set()
        self._held: list[tuple[Asker, Request, Outcome]] = []
        self._is_commit_due = False

    # What is under way

    @property
    def is_busy(self) -> bool:
        return bool(self.permits or self._errands or self._held)

    def _start(self, asker: Asker, request: Request, errand: Coroutine[None, None, None]) -> None:
        async def run() -> None:
            try:
                await errand
            except Exception:
                self._held.append((asker, request, self._own_fault(asker, request)))
                self._commit_soon()

        task = self._loop.create_task(run())
        self._errands.add(task)
        task.add_done_callback(self._errands.discard)

    def fail(self, permit: Permit, error: str) -> Refusal:
        """Close a permit whose origin gave no reply, and say so in its place."""
        reply = failure(error, permit.host)
        permit.status = reply.status
        self.close(permit, error)
        return reply

    def close(self, permit: Permit, error: str | None = None) -> None:
        """Take a permit back. Only the first time counts."""
        if self.permits.pop(permit.id, None) is None:
            return
        if tunnel := permit.tunnel:
            tunnel.bytes_up += permit.bytes_up
            tunnel.bytes_down += permit.bytes_down
        try:
            self.journal.close(permit, error, HINTS.get(error) if error else None)
        except Exception:
            logger.exception("Could not log the end of a connection.")
        if not self._is_commit_due:
            self._commit_soon()

    def _cut(self, permits: list[Permit], error: str) -> None:
        """A request closes before its tunnel, so that the tunnel's record counts its bytes."""
        for permit in reversed(permits):
            self.close(permit, error)
        self._flush()
        for permit in permits:
            permit.holder.cut()

    async def _settle(self) -> None:
        await asyncio.gather(*self._errands)
        self._commit()
        self._cut(list(self.permits.values()), "shutdown")
        if not self._flush():
            logger.error(
                "%d records could not be logged.", self.journal.writer.backlog.count(b"\n")
            )

    # Logging first

    def _commit_soon(self) -> None:
        self._is_commit_due = True
        self._loop.call_soon(self._commit)

    def _commit(self) -> None:
        held, self._held, self._is_commit_due = self._held, [], False
        is_logged = self._flush()
        for asker, request, outcome in held:
            if not is_logged:
                if isinstance(outcome, Permit):
                    outcome.status = 503
                    self.close(outcome, "log_failed")
                outcome = refusal("internal_error", request.host, LOG_FAILING, None)
            asker.answered(request, outcome)

    def _flush(self) -> bool:
        try:
            return self.journal.writer.flush()
        except Exception:
            logger.exception("Could not write the log.")
            return False

    def _deny(
        self,
        asker: Asker,
        request: Request,
        host: Host,
        reason: Reason,
        rule: str | None = None,
        address: str | None = None,
        detail: str | None = None,
    ) -> Refusal:
        self.journal.deny(
            asker.client,
            asker.tunnel,
            request.kind,
            request.method,
            host,
            request.port,
            reason,
            rule,
            address,
            detail,
        )
        return refusal(reason, host, detail, None)

    def _own_fault(self, asker: Asker, request: Request) -> Refusal:
        logger.exception("Refused a request because of an error in the proxy.")
        try:
            return self._deny(asker, request, request.host, "internal_error")
        except Exception:
            return refusal("internal_error", request.host, LOG_FAILING, None)

    def _refuse_now(
        self,
        client: Client,
        tunnel: Permit | None,
        kind: Kind,
        host: Host | None,
        reason: Reason,
        detail: str | None = None,
        status: int | None = None,
        port: int | None = None,
    ) -> Refusal:
        """Refuse something that is not a request. In a tunnel, it is about the tunnel's target."""
        host, port = (host or tunnel.host, tunnel.port) if tunnel else (host, port)
        try:
            self.journal.deny(client, tunnel, kind, None, host, port, reason, None, None, detail)
        except Exception:
            logger.exception("Could not log a refusal.")
        self._flush()
        return refusal(reason, host, detail, status)
