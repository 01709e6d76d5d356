"""`/healthz`, `/readyz` and `/metrics`. They change nothing, and name no host or sandbox."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from http import HTTPStatus

from egressgate.fleet.crew import Crew
from egressgate.gate.keeper import Keeper
from egressgate.wire.own_reply import OwnReply

_MAX_CLIENTS = 64
_MAX_HEAD = 16 * 1024
_SECONDS = 10
_TEXT = "text/plain; charset=utf-8"


class Admin:
    def __init__(self, keeper: Keeper, crew: Crew) -> None:
        self.is_accepting = False
        self._keeper = keeper
        self._crew = crew
        self._clients: dict[asyncio.StreamWriter, None] = {}

    @asynccontextmanager
    async def serving(self, sock: socket.socket) -> AsyncIterator[None]:
        with closing(await asyncio.start_server(self._serve, sock=sock, limit=_MAX_HEAD)):
            yield

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """The oldest client makes room for a new one, so idle ones cannot fail a health check."""
        if len(self._clients) >= _MAX_CLIENTS:
            del self._clients[oldest := next(iter(self._clients))]
            oldest.transport.abort()
        self._clients[writer] = None
        try:
            with suppress(EOFError, OSError, asyncio.LimitOverrunError, asyncio.CancelledError):
                async with asyncio.timeout(_SECONDS):
                    method, _, rest = (await reader.readuntil(b"\r\n\r\n")).partition(b" ")
                    path = rest.partition(b" ")[0].partition(b"?")[0]
                    status, kind, body = await self._page(method, path)
                    reply = OwnReply.make(status, status.phrase, [("Content-Type", kind)], body)
                    writer.write(reply.to_bytes(method.decode("latin-1")))
                    writer.close()
                    await writer.wait_closed()
        finally:
            self._clients.pop(writer, None)
            writer.transport.abort()

    async def _page(self, method: bytes, path: bytes) -> tuple[HTTPStatus, str, bytes]:
        if method not in (b"GET", b"HEAD"):
            return HTTPStatus.NOT_IMPLEMENTED, _TEXT, b"Use GET.\n"
        if path == b"/healthz":
            return HTTPStatus.OK, _TEXT, b"ok\n"
        if path == b"/readyz":
            if not (self.is_accepting and self._crew.is_ready):
                return HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, b"starting or stopping\n"
            if (await self._crew.measure()).failing_logs:
                return HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, b"the log cannot be written\n"
            return HTTPStatus.OK, _TEXT, b"ready\n"
        if path == b"/metrics":
            from egressgate.fleet import metrics  # most proxies never need its library

            page = metrics.render(await self._crew.measure(), self._keeper)
            return HTTPStatus.OK, metrics.CONTENT_TYPE, page
        return HTTPStatus.NOT_FOUND, _TEXT, b"There are /healthz, /readyz and /metrics.\n"
