"""One side of a TLS connection, as bytes in and bytes out.

A socket would not do: the hello has been read, and checked, before there is a session.
"""

import ssl

_RECORD = 16 * 1024  # OpenSSL's buffers never shrink, so they get one record at a time
_MAX_UNSENT = 4096


def origin_context(roots: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # verifies the chain and the name
    context.hostname_checks_common_name = False  # RFC 9525, 2
    context.load_verify_locations(cadata=roots)
    context.set_alpn_protocols(["http/1.1"])
    context.options |= ssl.OP_NO_RENEGOTIATION
    return context


class TlsSession:
    __slots__ = ("_incoming", "_outgoing", "_tls", "has_ended", "has_failed")

    def __init__(self, context: ssl.SSLContext, origin: str | None = None) -> None:
        """Given an origin's name, this is the client's side."""
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, origin is None, origin)
        self.has_ended = False
        self.has_failed = False

    @property
    def is_http2(self) -> bool:
        return self._tls.selected_alpn_protocol() == "h2"

    @property
    def has_unread(self) -> bool:
        """Whether `decrypt` has something to tell, even with no more bytes."""
        return self.has_ended or bool(self._incoming.pending)

    def shake(self, data: bytes) -> bool:
        """Whether the handshake is done. Raises `ssl.SSLError`. Either way, send `unsent`."""
        self._incoming.write(data)
        try:
            self._tls.do_handshake()
        except ssl.SSLWantReadError:
            return False
        return True

    def unsent(self) -> bytes:
        return self._outgoing.read()

    def decrypt(self, data: bytes) -> bytes:
        """All that these bytes complete. The peer's goodbye, or an error, sets `has_ended`."""
        parts: list[bytes] = []
        if len(data) <= _RECORD:
            self._read(data, parts)
        else:
            view = memoryview(data)
            for at in range(0, len(data), _RECORD):
                self._read(view[at : at + _RECORD], parts)
        return b"".join(parts)

    def encrypt(self, data: bytes) -> bytes:
        """Raises `ssl.SSLError` if the session has failed."""
        if len(data) <= _RECORD:
            if data:
                self._tls.write(data)
            return self._outgoing.read()
        view, parts = memoryview(data), []
        for at in range(0, len(data), _RECORD):
            self._tls.write(view[at : at + _RECORD])
            parts.append(self._outgoing.read())
        return b"".join(parts)

    def goodbye(self) -> bytes:
        """A close_notify, which tells the peer that nothing was cut off (RFC 8446, 6.1)."""
        try:
            self._tls.unwrap()
        except ssl.SSLError:
            pass  # usually, that the peer has not said its own yet
        return self._outgoing.read()

    def _read(self, data: bytes | memoryview, parts: list[bytes]) -> None:
        if self.has_ended:
            return
        incoming = self._incoming
        incoming.write(data)
        try:
            while incoming.pending:
                if not (part := self._tls.read(_RECORD)):
                    raise ssl.SSLZeroReturnError
                parts.append(part)
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError as error:
            self.has_ended, self.has_failed = True, not isinstance(error, ssl.SSLZeroReturnError)
        if self._outgoing.pending > _MAX_UNSENT:  # the peer keeps asking to renegotiate
            self.has_ended = self.has_failed = True
