"""Writing the decision log.

A record is one `write`, so lines of several processes never mix. A record that cannot be written
waits in a backlog, in order. While there is a backlog the log is failing, and the gate refuses.
"""

import errno
import logging
import os
import select
import stat
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec

from egressgate.log.records import Record
from egressgate.log.terminal import readable_line
from egressgate.settings import CannotRun

logger = logging.getLogger(__name__)

MAX_BACKLOG = 10_000  # records; past it, refusals are dropped and leave a gap in the ids
STALL_SECONDS = (
    0.25  # how long a slow reader may hold the proxy up before the log counts as failing
)

_encode = msgspec.json.Encoder().encode


class LogWriter:
    def __init__(self, path: Path | None) -> None:
        self.path = None if str(path) == "-" else path
        self.backlog: deque[bytes] = deque()
        self._trouble = ""
        self._readable: Callable[[Record], bytes] | None = None
        try:
            self._fd = _open(self.path) if self.path else os.dup(sys.stdout.fileno())
        except OSError as error:
            raise CannotRun(
                f"Cannot open the log {path or 'on stdout'}: {error.strerror}."
            ) from None
        self._is_file = stat.S_ISREG(os.fstat(self._fd).st_mode)
        if not path and os.isatty(self._fd):
            self._readable = partial(readable_line, colour=not os.environ.get("NO_COLOR"))

    def write(self, record: Record, *, may_drop: bool = False) -> bool:
        """Whether the record is in the log now. If not, it will be once the log recovers."""
        line = self._readable(record) if self._readable else _encode(record) + b"\n"
        if self.backlog and not self.recover():
            if not (may_drop and len(self.backlog) >= MAX_BACKLOG):
                self.backlog.append(line)
            return False
        if rest := self._put(line, STALL_SECONDS):
            self.backlog.append(rest)
            logger.error(
                "Cannot write the log: %s. Refusing all requests until it works.", self._trouble
            )
        return not rest

    def recover(self) -> bool:
        """Try to write the backlog. Whether the log works."""
        while self.backlog:
            if rest := self._put(self.backlog.popleft(), 0):
                self.backlog.appendleft(rest)
                return False
            if not self.backlog:
                logger.info("The log works again.")
        return True

    def was_moved(self) -> bool:
        """Whether the path has stopped leading to the file that we write."""
        if not (self.path and self._is_file):
            return False
        try:
            return not os.path.samestat(self.path.stat(), os.fstat(self._fd))
        except OSError:
            return True

    def reopen(self) -> bool:
        """Follow a rotation. Whether there is a new file."""
        if not (self.path and self.was_moved()):
            return False
        try:
            fd = _open(self.path)
        except OSError as error:
            logger.error(
                "Cannot reopen the log %s: %s. Keeping the old file.", self.path, error.strerror
            )
            return False
        os.dup2(fd, self._fd, inheritable=False)  # `select` needs the number to stay low
        os.close(fd)
        self._is_file = stat.S_ISREG(os.fstat(self._fd).st_mode)
        return True

    def flush(self) -> None:
        """The last chance for the backlog."""
        if not self.recover():
            logger.error("%d records could not be written to the log.", len(self.backlog))

    def _put(self, line: bytes, patience: float) -> bytes:
        """Write a line, and return what is left of it."""
        try:
            if self._is_file:
                if (written := os.write(self._fd, line)) == len(line):
                    return b""
                # The disk filled in the middle of the line. Remove the piece, so lines stay whole.
                os.ftruncate(self._fd, os.lseek(self._fd, -written, os.SEEK_CUR))
                self._trouble = os.strerror(errno.ENOSPC)
            else:
                # Other processes share a pipe's or terminal's flags, so it has to stay blocking.
                while line and select.select((), (self._fd,), (), patience)[1]:
                    line = line[os.write(self._fd, line[: select.PIPE_BUF]) :]
                self._trouble = "its reader has stalled"
        except OSError as error:
            self._trouble = str(error.strerror)
        return line


def _open(path: Path) -> int:
    fd = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o640)
    status = os.fstat(fd)
    if stat.S_ISREG(status.st_mode) and status.st_size and os.access(path, os.R_OK):
        with path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":  # a crash tore the last line; do not join ours to it
                os.write(fd, b"\n")
    return fd
