"""TLS, on either side, as a `Stream`."""

import asyncio
import ssl
from collections.abc import Callable

from egressgate.net.poller import READ
from egressgate.net.stream import READ_BYTES, Stream, ignore
from egressgate.net.tls_session import TlsSession


class TlsStream(Stream):
    __slots__ = ("_has_unread", "_on_handshake", "is_ragged", "says_goodbye", "session")
    can_splice = False

    def __init__(self, plain: Stream, session: TlsSession) -> None:
        """Take over a stream. Nothing but `shake` and `close` works until the handshake is done."""
        owner = plain.owner
        sock, unsent = plain.detach()
        super().__init__(sock, plain.address, owner, self._go_on_shaking)
        self.session = session
        self.is_ragged = False
        self.says_goodbye = False
        self._has_unread = False
        if unsent:
            super().write(unsent)

    def shake(self, data: bytes, on_handshake: Callable[[OSError | None], None]) -> None:
        """Begin with the bytes already read. The callback gets the error, if there is one."""
        self._on_handshake = on_handshake
        self._shake(data)

    def read(self, size: int = READ_BYTES) -> bytes | None:
        if self._has_unread:
            sealed: bytes | None = b""
            self._has_unread = False
        elif not (sealed := Stream.read(self, size)):
            self.is_ragged = sealed is not None
            return sealed
        session = self.session
        data = session.decrypt(sealed or b"")
        if not session.has_ended:
            return data or None
        self._has_unread = True  # as with a socket, each later read tells of the end again
        if data:
            self._wake_soon()
            return data
        self.is_broken |= session.has_failed
        return self._end()

    def write(self, data: bytes) -> bool:
        try:
            return Stream.write(self, self.session.encrypt(data))
        except ssl.SSLError:
            self.is_broken = True
            self.call_when_writable()
            return False

    def resume(self) -> None:
        self._want(READ)
        if self._has_unread:
            self._wake_soon()

    def shut(self) -> None:
        self._say_goodbye()
        super().shut()

    def close(self, *, reset: bool = False) -> None:
        if self._fd >= 0 and not reset:
            self._say_goodbye()
        self._on_handshake = _nobody
        super().close(reset=reset)

    def _say_goodbye(self) -> None:
        if self.says_goodbye and self.is_drained and not self.is_broken:
            self.says_goodbye = False
            try:
                self._sock.send(self.session.goodbye())
            except OSError:
                pass  # the peer sees a ragged end, which is the safer mistake

    def _wake_soon(self) -> None:
        """The poller cannot see what the session holds."""
        asyncio.get_running_loop().call_soon(self._wake)

    def _wake(self) -> None:
        if self._has_unread and self._wanted & READ:
            self._ready(READ)

    def _go_on_shaking(self, _: Stream) -> None:
        if data := Stream.read(self):
            self._shake(data)
        elif data is not None:
            self._shaken(ConnectionAbortedError())

    def _shake(self, data: bytes) -> None:
        try:
            is_done, error = self.session.shake(data), None
        except ssl.SSLError as failure:
            is_done, error = True, failure.with_traceback(None)
        if unsent := self.session.unsent():
            Stream.write(self, unsent)
        if is_done:
            self._shaken(error)

    def _shaken(self, error: OSError | None) -> None:
        on_handshake, self._on_handshake = self._on_handshake, _nobody
        self.on_readable = ignore
        self.says_goodbye = error is None
        if error is None and self.session.has_unread:
            self._has_unread = True
            self._wake_soon()
        on_handshake(error)


def _nobody(_: OSError | None) -> None:
    pass
