"""One time limit for a whole fetch.

A socket's timeout starts afresh with each byte, so a slow server could hold a fetch for ever. At
the deadline a timer shuts the socket down, which wakes whatever waits on it.
"""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from egressgate.webtools.results import FetchError


class Deadline:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._end = monotonic() + seconds

    def left(self) -> float:
        """The seconds that remain. Raises `FetchError` if there are none."""
        if (left := self._end - monotonic()) <= 0:
            raise FetchError(
                "url_not_accessible",
                f"The fetch took more than {self._seconds:g} s.",
                logged_as="connection_read_timeout",
            )
        return left

    @contextmanager
    def watching(self, sock: socket.socket) -> Iterator[None]:
        def cut() -> None:
            with suppress(OSError):
                twin.shutdown(socket.SHUT_RDWR)

        with sock.dup() as twin:  # TLS takes the original's descriptor over
            timer = threading.Timer(self._end - monotonic(), cut)
            timer.daemon = True
            timer.start()
            try:
                yield
            finally:
                timer.cancel()
                timer.join()
