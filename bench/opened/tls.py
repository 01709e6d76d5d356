"""A `Stream` that turns to TLS. The loop keeps waiting on the same socket."""

import socket
import ssl
from contextlib import suppress

from bench.errors import WrongAnswer
from bench.loop import Task
from bench.stream import FILLER, STEP, Stream


class TlsStream(Stream):
    protocol = "http/1.1"

    def __init__(self, sock: socket.socket) -> None:
        super().__init__(sock)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls: ssl.SSLObject | None = None
        self._unsent = b""

    def shake_hands(self, context: ssl.SSLContext, host: str) -> Task[None]:
        tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        while True:
            try:
                tls.do_handshake()  # its last flight leaves with the first request
                break
            except ssl.SSLWantReadError:
                yield from self._drain()
                yield self._readable
                self._take_records()
        if (chosen := tls.selected_alpn_protocol() or "http/1.1") != self.protocol:
            raise WrongAnswer(f"the proxy chose {chosen}, not {self.protocol}")
        self._tls = tls

    def send(self, data: bytes | memoryview) -> Task[None]:
        if not self._tls:
            return super().send(data)
        self._tls.write(data)
        return self._drain()

    def send_filler(self, size: int) -> Task[None]:
        for left in range(size, 0, -STEP):
            yield self._writable
            yield from self.send(FILLER[:left])

    def skip(self, size: int) -> Task[None]:
        while size > len(self._buffer):
            size, self._buffer = size - len(self._buffer), b""
            yield self._readable
            self._receive()
        self._buffer = self._buffer[size:]

    def _receive(self) -> None:
        if self._tls:
            self._buffer += self._decrypt(self._tls)
        else:
            super()._receive()

    def _decrypt(self, tls: ssl.SSLObject) -> bytes:
        self._take_records()
        parts = []
        with suppress(ssl.SSLWantReadError, ssl.SSLZeroReturnError):
            while self._incoming.pending and (part := tls.read(16384)):
                parts.append(part)
        return b"".join(parts)

    def _take_records(self) -> None:
        if not (data := self.sock.recv(STEP)):
            raise EOFError("it ended early")
        self._incoming.write(data)

    def _push(self) -> None:
        """Send what the socket takes now."""
        if unsent := self._unsent + self._outgoing.read():
            with suppress(BlockingIOError):
                unsent = unsent[self.sock.send(unsent) :]
        self._unsent = unsent

    def _drain(self) -> Task[None]:
        self._push()
        while self._unsent:
            yield self._writable
            self._push()
