"""Writing the decision log.

Records are collected, and `flush` writes them at once: one system call for each record would cost a
quarter of a request. A `write` holds only whole lines, so those of several processes never mix.
What cannot be written waits in a backlog, in order. While there is one, the gate refuses.
"""

import errno
import fcntl
import logging
import os
import select
import stat
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import monotonic, sleep

import msgspec

from egressgate.files.memory import nameless_file
from egressgate.log.records import Record
from egressgate.log.terminal import readable_lines
from egressgate.settings import CannotRun

logger = logging.getLogger(__name__)

MAX_BACKLOG = 4 * 1024 * 1024  # past it, refusals are dropped and leave a gap in the ids
# How long a slow reader may hold the proxy up before the log counts as failing.
STALL_SECONDS = 0.25


class LogWriter:
    def __init__(self, path: Path | None, inherited: tuple[int, int] | None = None) -> None:
        """`inherited` is what `share` gave in another process."""
        self._lock_fd = inherited[1] if inherited else None
        self.observers: list[Callable[[list[Record]], None]] = []
        """Each sees every record once, just before it is written."""
        self.path = None if str(path) == "-" else path
        self.backlog = bytearray()
        self._cannot_reopen = self._is_mid_line = False
        self._records: list[Record] = []
        try:
            if inherited:
                self._fd = inherited[0]
            else:
                self._fd = _open(self.path, mend=True) if self.path else os.dup(sys.stdout.fileno())
        except OSError as error:
            where = path or "on stdout"
            raise CannotRun(f"Cannot open the log {where}: {error.strerror}.") from None
        self._is_file = stat.S_ISREG(os.fstat(self._fd).st_mode)
        self._encode: Callable[[list[Record]], bytes] = msgspec.json.Encoder().encode_lines
        if not path and os.isatty(self._fd):
            self._encode = partial(readable_lines, colour=not os.environ.get("NO_COLOR"))

    def share(self) -> tuple[int, int]:
        """Descriptors for another process to write this log with: the log's, and a lock's."""
        if self._lock_fd is None:
            self._lock_fd = nameless_file()
        return self._fd, self._lock_fd

    def write(self, record: Record, *, may_drop: bool = False) -> None:
        if not (may_drop and len(self.backlog) >= MAX_BACKLOG):
            self._records.append(record)

    def flush(self) -> bool:
        """Whether every record so far is in the log. Others will be once it recovers."""
        was_failing = bool(self.backlog)
        records, self._records = self._records, []
        self.backlog += self._encode(records)
        for observe in self.observers:
            observe(records)
        try:
            if self.backlog and self._is_file:
                self._write_to_file()
            elif self.backlog:
                self._write_to_stream(0 if was_failing else STALL_SECONDS)
        except OSError as error:
            if not was_failing:
                logger.error(
                    "Cannot write the log: %s. Refusing all requests until it works.",
                    error.strerror,
                )
            return False
        if was_failing:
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
        self.flush()
        try:
            # A line that another process is writing just now would look torn.
            fd = _open(self.path, mend=self._lock_fd is None)
        except OSError as error:
            if not self._cannot_reopen:
                logger.error(
                    "Cannot reopen the log %s: %s. Using the old file for now.",
                    self.path,
                    error.strerror,
                )
            self._cannot_reopen = True
            return False
        self._cannot_reopen = False
        os.dup2(fd, self._fd, inheritable=False)  # `select` needs the number to stay low
        os.close(fd)
        self._is_file = stat.S_ISREG(os.fstat(self._fd).st_mode)
        return True

    def _write_to_file(self) -> None:
        written = os.write(self._fd, self.backlog)
        whole = self.backlog.rfind(b"\n", 0, written) + 1
        del self.backlog[:whole]
        if whole < written:  # the disk filled in the middle of a line; take the piece back
            os.ftruncate(self._fd, os.lseek(self._fd, whole - written, os.SEEK_CUR))
        if self.backlog:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _write_to_stream(self, patience: float) -> None:
        """Other processes share a pipe's or terminal's flags, so it has to stay blocking."""
        while self.backlog:
            if not self._has_room(patience):
                raise OSError(errno.EAGAIN, "its reader has stalled")
            if not self._is_mid_line:
                self._lock(fcntl.LOCK_EX, patience)
            try:
                if self._lock_fd is None or self._has_room(0):
                    size = self.backlog.rfind(b"\n", 0, select.PIPE_BUF) + 1 or select.PIPE_BUF
                    written = os.write(self._fd, self.backlog[:size])
                    self._is_mid_line = self.backlog[written - 1] != ord("\n")
                    del self.backlog[:written]
            finally:
                if not self._is_mid_line:
                    self._lock(fcntl.LOCK_UN, 0)

    def _has_room(self, patience: float) -> bool:
        return bool(select.select((), (self._fd,), (), patience)[1])

    def _lock(self, kind: int, patience: float) -> None:
        """Another writer could take the room that we saw, or cut into a line over `PIPE_BUF`."""
        if self._lock_fd is None:
            return
        deadline = monotonic() + patience
        while True:
            try:
                fcntl.lockf(self._lock_fd, kind if kind == fcntl.LOCK_UN else kind | fcntl.LOCK_NB)
                return
            except BlockingIOError, PermissionError:
                if monotonic() >= deadline:
                    raise OSError(errno.EAGAIN, "its reader has stalled") from None
                sleep(0.0001)


def _open(path: Path, *, mend: bool) -> int:
    fd = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o640)
    status = os.fstat(fd)
    if mend and stat.S_ISREG(status.st_mode) and status.st_size and os.access(path, os.R_OK):
        with path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":  # a crash tore the last line; do not join ours to it
                os.write(fd, b"\n")
    return fd
