"""TLS to an origin, as a `Stream`."""

import socket
import ssl
from collections.abc import Callable

from egressgate.net.poller import WRITE
from egressgate.net.sockets import Socket, wrapped
from egressgate.net.stream import Owner, Stream, ignore


def origin_context(roots: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # verifies the chain and the name
    context.load_verify_locations(cadata=roots)
    context.set_alpn_protocols(["http/1.1"])
    context.options |= ssl.OP_NO_RENEGOTIATION
    return context


class TlsStream(Stream):
    """Calls `on_handshake` with the error, if any. It is not to be used before that.

    One read takes a whole record, so OpenSSL never holds bytes that the poller cannot see.
    """

    __slots__ = ("_on_handshake",)
    can_splice = False
    _would_block = ssl.SSLWantReadError, ssl.SSLWantWriteError
    _sock: ssl.SSLSocket

    def __init__(
        self,
        sock: Socket,
        address: str,
        owner: Owner,
        context: ssl.SSLContext,
        name: str,
        on_handshake: Callable[[OSError | None], None],
    ) -> None:
        owner.poller.unwatch(sock.fileno())  # if wrapping fails, it closes the socket
        secured = context.wrap_socket(
            wrapped(sock),
            server_hostname=name,
            do_handshake_on_connect=False,
            suppress_ragged_eofs=False,  # anyone on the path can end the TCP stream: RFC 9112, 9.8
        )
        super().__init__(secured, address, owner, self._shake)
        self._on_handshake = on_handshake
        self.on_drained = self._shake
        self._want(WRITE)

    def write(self, data: bytes) -> bool:
        self._backlog += data
        if self.is_drained and self._flush():
            return True
        self._want(WRITE)
        return False

    def shut(self) -> None:
        """Only TCP's side is shut: `SSLSocket.shutdown` would go on without TLS."""
        try:
            socket.socket.shutdown(self._sock, socket.SHUT_WR)
        except OSError:
            pass

    def _flush(self) -> bool:
        try:
            while self._backlog:
                self._backlog = self._backlog[self._sock.send(self._backlog) :]
        except self._would_block:
            return False
        except OSError:
            self.is_broken = True
            return False
        return True

    def _shake(self, _: Stream) -> None:
        try:
            self._sock.do_handshake()
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLWantWriteError:
            self._want(WRITE)
        except OSError as error:
            self._shaken(error)
        else:
            self._shaken(None)

    def _shaken(self, error: OSError | None) -> None:
        on_handshake, self.on_drained = self._on_handshake, ignore
        del self._on_handshake
        on_handshake(error)
