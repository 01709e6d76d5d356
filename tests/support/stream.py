"""One end of a TCP connection, with the reads that tests want."""

import socket
import ssl
import struct
from contextlib import suppress

from tests.support.waiting import PATIENCE

KEPT = 4 * 1024 * 1024
MAX_READ = 64 * 1024


class Stream:
    """A blocking socket with a buffer. `received` keeps the first few MiB that arrived."""

    def __init__(self, sock):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sock = sock
        self.received = bytearray()
        self._unread = b""

    @classmethod
    def dial(cls, port, source="127.0.0.1"):
        return cls(socket.create_connection(("127.0.0.1", port), PATIENCE, (source, 0)))

    def start_tls(self, context, **how):
        assert not self._unread, f"{self._unread!r} came before the TLS handshake"
        self.sock = context.wrap_socket(self.sock, **how)
        return self

    def send(self, data):
        self.sock.sendall(data)
        return self

    def read_some(self, limit=MAX_READ):
        """Whatever arrives next, or b"" at the end."""
        data = self._unread or self._receive()
        self._unread = data[limit:]
        return data[:limit]

    def pieces(self, size):
        """Yield exactly `size` bytes, as they arrive."""
        while size:
            data = self.read_some(size)
            if not data:
                raise EOFError(f"the stream ended {size} bytes early")
            size -= len(data)
            yield data

    def read(self, size):
        return b"".join(self.pieces(size))

    def read_until(self, mark):
        """The bytes before `mark`, which is consumed too."""
        while mark not in self._unread:
            data = self._receive()
            if not data:
                raise EOFError(f"the stream ended before {mark!r}, after {self._unread!r}")
            self._unread += data
        data, _, self._unread = self._unread.partition(mark)
        return data

    def read_to_end(self):
        """Everything up to an orderly close. A reset raises."""
        return b"".join(iter(self.read_some, b""))

    def read_until_cut(self):
        """Everything up to a close of any kind."""
        pieces = []
        with suppress(ConnectionError, ssl.SSLError):
            while data := self.read_some():
                pieces.append(data)
        return b"".join(pieces)

    def half_close(self):
        self.sock.shutdown(socket.SHUT_WR)

    def abort(self):
        """Close with a reset, as a killed program does."""
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.sock.close()

    def close(self):
        with suppress(OSError):
            self.sock.shutdown(socket.SHUT_RDWR)  # wakes any thread that is reading
        self.sock.close()

    def _receive(self):
        data = self.sock.recv(MAX_READ)
        if len(self.received) < KEPT:
            self.received += data
        return data
