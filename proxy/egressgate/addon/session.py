"""What the hooks and our layers share about one client connection."""

import asyncio
from dataclasses import dataclass

from mitmproxy import connection, ctx

from egressgate.gate.clients import Client
from egressgate.gate.gate import Gate
from egressgate.gate.permit import Outcome, Permit
from egressgate.gate.refusal import Refusal
from egressgate.wire.request import Request


@dataclass
class Session:
    """HTTP/1 handles one request at a time, so the latest is the one that a hook is about."""

    gate: Gate
    client: Client
    connection: connection.Client
    turned_away: Refusal | None
    """Set if the connection itself was refused, and is not counted."""
    request: Request | None = None
    permit: Permit | None = None
    tunnel: Permit | None = None
    failure: Refusal | None = None
    """What to send instead of the engine's own error page."""
    _outcome: asyncio.Future[Outcome] | None = None
    _has_ended: bool = False

    async def ask(self, request: Request) -> Outcome:
        self._outcome = asyncio.get_running_loop().create_future()
        self.gate.ask(self, request)
        return await asyncio.shield(self._outcome)

    def answered(self, request: Request, outcome: Outcome) -> None:
        if isinstance(outcome, Permit):
            self.permit = outcome
            if self._has_ended:
                self.end()
        if self._outcome:
            self._outcome.set_result(outcome)

    def cut(self) -> None:
        handler = ctx.master.addons.get("proxyserver").connections.get(self.connection.id)
        if handler and self.connection in handler.transports:
            handler.transports[self.connection].writer.transport.abort()
            handler.close_connection(self.connection)

    def permit_for(self, address: tuple[str, int] | None) -> Permit | None:
        """The open permit, if it is for this host and port."""
        permit = self.permit
        is_open = permit and permit.id in self.gate.permits
        return permit if permit and is_open and (permit.host, permit.port) == address else None

    def fail(self, error: str) -> None:
        if self.permit and self.failure is None:
            self.failure = self.gate.fail(self.permit, error)

    def end(self) -> None:
        self._has_ended = True
        if (permit := self.permit) and permit is not self.tunnel:
            self.gate.close(permit, None if permit.status == 101 else "client_gone")
        if self.tunnel:
            self.gate.close(self.tunnel)
