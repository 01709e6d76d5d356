"""A non-blocking connection for the tasks of `loop`. Reading past its end raises `EOFError`."""

import re
import select
import socket
import struct
from typing import Self

from bench.loop import Task

STEP = 256 * 1024  # bulk moves this much at a time, so that other tasks get their turn

FILLER = memoryview(b"x" * STEP)
_NOWHERE = bytearray(STEP)
_CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)")
_DISCARD, _NON_BLOCKING = int(socket.MSG_TRUNC), socket.SOCK_STREAM | socket.SOCK_NONBLOCK


class Stream:
    __slots__ = ("_buffer", "_readable", "_writable", "sock")

    def __init__(self, sock: socket.socket) -> None:
        self.sock = sock
        self._buffer = b""
        self._readable = sock, select.EPOLLIN
        self._writable = sock, select.EPOLLOUT

    @classmethod
    def dial(cls, address: tuple[str, int], source: str | None = None) -> Self:
        """A failure shows at the first `send`."""
        sock = socket.socket(socket.AF_INET, _NON_BLOCKING)
        if source:
            sock.bind((source, 0))
        sock.connect_ex(address)
        return cls(sock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.sock.close()

    def reset(self) -> None:
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.sock.close()

    def send(self, data: bytes | memoryview) -> Task[None]:
        while True:
            try:
                if (sent := self.sock.send(data)) == len(data):
                    return
                data = data[sent:]
            except BlockingIOError:
                pass
            yield self._writable

    def send_head(self, head: bytes) -> Task[None]:
        return self.send(head)

    def send_filler(self, size: int) -> Task[None]:
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while size:
            yield self._writable
            size -= self.sock.send(FILLER[:size])

    def peek(self, size: int) -> Task[bytes]:
        while len(self._buffer) < size:
            yield self._readable
            self._receive()
        return self._buffer[:size]

    def read(self, size: int) -> Task[bytes]:
        data = yield from self.peek(size)
        self._buffer = self._buffer[size:]
        return data

    def read_head(self) -> Task[tuple[bytes, int | None]]:
        """An HTTP head in lower case, and its Content-Length."""
        head = (yield from self._read_until(b"\r\n\r\n")).lower()
        length = _CONTENT_LENGTH.search(head)
        return head, int(length[1]) if length else None

    def skip(self, size: int) -> Task[None]:
        """Count bytes without copying them out of the kernel."""
        size, self._buffer = size - len(self._buffer), self._buffer[size:]
        while size > 0:
            yield self._readable
            if not (count := self.sock.recv_into(_NOWHERE, min(size, STEP), _DISCARD)):
                raise EOFError(f"it ended {size} bytes early")
            size -= count

    def skip_chunks(self) -> Task[int]:
        """A chunked body with no trailer. Gives its length."""
        total = 0
        while True:
            size = int((yield from self._read_until(b"\r\n")), 16)
            yield from self.skip(size + 2)
            if not size:
                return total
            total += size

    def skip_to_end(self) -> Task[None]:
        try:
            yield from self.skip(1 << 62)
        except EOFError, ConnectionResetError:
            pass

    @property
    def unread(self) -> int:
        return len(self._buffer)

    def _read_until(self, mark: bytes) -> Task[bytes]:
        while (end := self._buffer.find(mark)) < 0:
            yield self._readable
            self._receive()
        data, self._buffer = self._buffer[:end], self._buffer[end + len(mark) :]
        return data

    def _receive(self) -> None:
        if not (data := self.sock.recv(16384)):
            raise EOFError("it ended early")
        self._buffer += data
