"""What the hooks and our layers share about one client connection, and each of its requests."""

import asyncio
import socket
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from mitmproxy import connection, ctx, http

from egressgate.gate.clients import Client
from egressgate.gate.gate import Gate
from egressgate.gate.permit import Outcome, Permit
from egressgate.gate.refusal import Refusal
from egressgate.rules.upstream import Upstream
from egressgate.wire.request import Request


@dataclass(eq=False)
class Passage:
    """One request, from its head until both its body and its reply have ended."""

    session: Session
    request: Request | None
    """None if it could not be read."""
    failure: Refusal | None = None
    """What to send in place of the origin's reply, or of the engine's own error page."""
    permit: Permit | None = None
    is_abandoned: bool = False
    is_answered: bool = False
    """Its reply is whole, though its upload may go on."""

    @property
    def is_open(self) -> bool:
        return self.permit is not None and self.permit.id in self.session.gate.permits

    @property
    def upstream(self) -> Upstream | None:
        """The proxy that it is addressed to. All but a plain request goes through a tunnel."""
        request = self.request
        is_plain = request and request.kind == "http" and not (request.tls or self.session.tunnel)
        return self.session.upstream if is_plain else None

    def fail(self, error: str) -> None:
        if self.permit and self.failure is None:
            self.failure = self.session.gate.fail(self.permit, error)
        self.close()

    def close(self, error: str | None = None) -> None:
        self.session.allowed.pop(self, None)
        self.session.was_cut_short = error is not None
        if self.permit:
            self.session.gate.close(self.permit, error)

    def abandon(self) -> None:
        self.is_abandoned = True
        is_relayed = self.permit and (
            self.permit.status == 101 or self.permit is self.session.tunnel
        )
        self.close(None if is_relayed or self.is_answered else "client_gone")


@dataclass(eq=False)
class Session:
    gate: Gate
    client: Client
    upstream: Upstream | None
    turned_away: Refusal | None = None
    """Set if the connection itself was refused, and is not counted."""
    id: str = ""
    """The engine's, for the client's connection."""
    tunnel: Permit | None = None
    spare: socket.socket | None = None
    """Dialled for a CONNECT whose TLS is opened, and kept for the first request inside."""
    origin_error: str | None = None
    """Why the latest connection to the origin came to nothing."""
    was_cut_short: bool = False
    """Whether the latest reply was, in which case TLS must not end as if all were well."""
    allowed: dict[Passage, None] = field(default_factory=dict)
    passages: WeakKeyDictionary[http.Request, Passage] = field(default_factory=WeakKeyDictionary)
    _asking: dict[int, tuple[Passage, asyncio.Future[Outcome]]] = field(default_factory=dict)
    _has_ended: bool = False

    async def ask(self, passage: Passage, request: Request) -> Outcome:
        outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._asking[id(request)] = passage, outcome
        self.gate.ask(self, request)
        return await asyncio.shield(outcome)

    def answered(self, request: Request, outcome: Outcome) -> None:
        passage, future = self._asking.pop(id(request))
        if isinstance(outcome, Permit):
            passage.permit, self.allowed[passage] = outcome, None
            if self._has_ended or passage.is_abandoned:
                passage.abandon()
        else:
            passage.failure = outcome
        future.set_result(outcome)

    def cut(self) -> None:
        if handler := ctx.master.addons.get("proxyserver").connections.get(self.id):
            self.abort(handler.client)

    def abort(self, peer: connection.Connection) -> None:
        handler = ctx.master.addons.get("proxyserver").connections.get(self.id)
        if handler and (io := handler.transports.get(peer)) and io.writer and io.handler:
            io.writer.transport.abort()
            handler.close_connection(peer)

    def passage_to(self, address: tuple[str, int] | None) -> Passage | None:
        """The latest one with an open permit for this host and port."""
        for passage in reversed(self.allowed):
            if passage.is_open and (x := passage.permit) and (x.host, x.port) == address:
                return passage
        return None

    def take_spare(self) -> socket.socket | None:
        """Not if the origin has closed it meanwhile, or has spoken first."""
        spare, self.spare = self.spare, None
        if spare:
            try:
                spare.recv(1, socket.MSG_PEEK)
            except BlockingIOError:
                return spare
            except OSError:
                pass
            spare.close()
        return None

    def end(self) -> None:
        if self._has_ended:
            return
        self._has_ended = True
        for passage in reversed(list(self.allowed)):
            passage.abandon()
        if self.tunnel:
            self.gate.close(self.tunnel)
        if self.spare:
            self.spare.close()
        if not self.turned_away:
            self.client.usage.connections -= 1
