"""Opening a client's TLS, with a certificate for the host that it asked for."""

import asyncio
import ssl
from collections.abc import Callable
from typing import TYPE_CHECKING

from egressgate.gate.inspector import ABANDONED
from egressgate.listener.job import Step
from egressgate.net.stream import Stream
from egressgate.net.tls import TlsStream
from egressgate.net.tls_session import TlsSession
from egressgate.rules.host import Host
from egressgate.wire.opening import HELLO_SECONDS

if TYPE_CHECKING:
    from egressgate.listener.connection import Connection


class Handshake(Step):
    __slots__ = ("_host", "_inspector", "_making", "_then")

    def __init__(
        self, connection: Connection, host: Host, then: Callable[[TlsStream], None]
    ) -> None:
        assert connection.gate.inspector
        self.connection = connection
        self._inspector = connection.gate.inspector
        self._host = host
        self._then = then
        self._making: asyncio.Task[None] | None = None

    def start(self, hello: bytes) -> None:
        connection = self.connection
        connection.job = self
        connection.set_deadline(HELLO_SECONDS)
        is_allowed = connection.tunnel is not None
        if context := self._inspector.certificates.cached(self._host, is_allowed=is_allowed):
            self._shake(context, hello)
        else:
            connection.hold(hello)
            self._making = asyncio.create_task(self._make_certificate(is_allowed))

    def stop(self, error: str | None) -> None:
        if self._making:
            self._making.cancel()

    async def _make_certificate(self, is_allowed: bool) -> None:
        connection, certificates = self.connection, self._inspector.certificates
        try:
            context = await certificates.make(
                self._host, connection.client.usage, is_allowed=is_allowed
            )
            self._making = None
            self._shake(context, connection.take_unread())
        except Exception:
            connection.crashed()

    def _shake(self, context: ssl.SSLContext, hello: bytes) -> None:
        self.connection.stream = stream = TlsStream(self.connection.stream, TlsSession(context))
        stream.shake(hello, self._shaken)

    def _shaken(self, error: OSError | None) -> None:
        connection, stream = self.connection, self.connection.stream
        assert isinstance(stream, TlsStream)
        if error:
            connection.close(self._inspector.diagnose(connection.client.address, self._host, error))
            return
        self._inspector.certificates.trim_sessions(self._host)
        if connection.tunnel and not stream.session.is_http2:
            connection.clear_deadline()
            stream.on_readable = self._read_first
        else:
            self._then(stream)

    def _read_first(self, stream: Stream) -> None:
        assert isinstance(stream, TlsStream)
        if data := stream.read():
            self.connection.unread = data
            self._then(stream)
        elif data is not None:
            self.connection.close(ABANDONED)
