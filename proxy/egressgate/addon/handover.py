"""Taking a client whose TLS the listener has opened, and which chose HTTP/2, into the engine."""

import asyncio
import gc
import logging
import socket
from typing import Any

from mitmproxy import ctx
from mitmproxy.addons.tlsconfig import TlsConfig
from mitmproxy.connection import Connection, ConnectionState
from mitmproxy.proxy.mode_servers import ProxyConnectionHandler
from mitmproxy.proxy.mode_specs import ProxyMode

from egressgate.addon.guard import Guard
from egressgate.addon.http2_layer import Http2Layer
from egressgate.addon.session import Session
from egressgate.addon.tls_layer import OpenedLayer
from egressgate.gate.permit import Permit
from egressgate.net.sockets import wrapped
from egressgate.net.stream import Stream
from egressgate.net.tls import TlsStream

logger = logging.getLogger(__name__)

MAX_UNCOLLECTED = 32


class OriginTls(TlsConfig):
    """mitmproxy's TLS towards origins, without the CA that it would make in the user's home."""

    def running(self) -> None:
        pass

    def configure(self, updated: object) -> None:
        pass

    def request(self, flow: object) -> None:
        """It would serve that CA's revocation list."""


class _Handler(ProxyConnectionHandler):
    def close_connection(self, connection: Connection, half_close: bool = False) -> None:
        """Bytes that came with the handshake are read before there is a task to cancel."""
        io = self.transports[connection]
        if io.writer and not io.handler:
            connection.state = ConnectionState.CLOSED
            io.writer.close()
        else:
            super().close_connection(connection, half_close)


class Handover:
    def __init__(self, guard: Guard, mode: ProxyMode) -> None:
        self._guard = guard
        self._mode = mode
        self._tasks: set[asyncio.Task[None]] = set()
        self._uncollected = 0

    def __call__(self, client: TlsStream, tunnel: Permit, origin: Stream | None) -> None:
        """The tunnel's permit, and its place in the client's count, pass to the engine."""
        service = self._guard.service
        assert service
        session = Session(service.gate, tunnel.holder.client, service.dialer.upstream)
        session.tunnel, tunnel.holder = tunnel, session
        session.spare = _detach(origin)[0] if origin else None
        task = asyncio.create_task(self._serve(session, client, *_detach(client)))
        self._tasks.add(task)
        task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[None]) -> None:
        """The engine's layers are cycles, so an ended connection keeps its buffers.

        Python counts objects and not bytes, and would leave them for many minutes. A collection
        also walks the open connections, so it waits longer when there are more of those.
        """
        self._tasks.discard(task)
        self._uncollected += 1
        if self._uncollected > MAX_UNCOLLECTED + len(self._tasks):
            self._uncollected = 0
            gc.collect()

    async def _serve(
        self, session: Session, client: TlsStream, sock: socket.socket, unsent: bytes
    ) -> None:
        tunnel, addons = session.tunnel, ctx.master.addons
        assert tunnel
        try:
            reader, writer = await asyncio.open_connection(sock=sock)
            if not (writer.get_extra_info("peername") and tunnel.id in session.gate.permits):
                writer.close()
                return
            writer.write(unsent)
            handler: Any = _Handler(  # type: ignore[no-untyped-call]
                ctx.master, reader, writer, ctx.options, self._mode
            )
            context, session.id = handler.layer.context, handler.client.id
            context.server.address = tunnel.host, tunnel.port
            handler.layer = OpenedLayer(
                context, session, tunnel.host, lambda x: Http2Layer(x, session), client.session
            )
            self._guard.sessions[session.id] = session
            with addons.get("proxyserver").register_connection(session.id, handler):
                await handler.handle_client()
        except Exception:
            logger.exception("Closed a connection because of an error in the proxy.")
            sock.close()
        finally:
            session.end()


def _detach(stream: Stream) -> tuple[socket.socket, bytes]:
    poller = stream.owner.poller
    sock, unsent = stream.detach()
    poller.unwatch(sock.fileno())
    return wrapped(sock), unsent
