"""Let the engine read all that an origin sent before it closed.

HTTP/2 writes while it reads, to refill windows, and an origin that has finished answers that with a
reset. asyncio then drops what it has not yet handed over, and the engine may never tell its layers.
"""

import socket
from collections.abc import Iterable
from typing import Any


class _PatientSocket(socket.socket):
    """A reset shows only as the end of what there is to read."""

    __slots__ = ()

    def send(self, data: Any, flags: int = 0, /) -> int:
        try:
            return super().send(data, flags)
        except ConnectionError:
            return len(data)

    def sendmsg(self, buffers: Iterable[Any], /, *_: object) -> int:
        return self.send(next(iter(buffers)))

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        try:
            return super().recv(size, flags)
        except ConnectionError:
            return b""


def make_patient(sock: socket.socket) -> None:
    sock.__class__ = _PatientSocket  # asyncio already holds it
