"""Noticing that files have changed, and have then been left alone.

Polling `stat` sees a rename, a rewrite in place and a swapped symlink alike, on every file system.
"""

from collections.abc import Callable
from pathlib import Path

SETTLE_SECONDS = 0.5


def fingerprint(path: Path) -> object:
    try:
        status = path.stat()
    except OSError as error:
        return error.errno
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Watch:
    """Reports each change of a value once, when it has held still for `SETTLE_SECONDS`."""

    def __init__(self, observe: Callable[[], object]) -> None:
        self._observe = observe
        self._seen = observe()
        self._seen_at = -SETTLE_SECONDS
        self._pending = False

    def touch(self) -> None:
        """Report a change even if none is seen."""
        self._pending = True

    def is_unchanged(self) -> bool:
        return self._observe() == self._seen

    def poll(self, now: float) -> bool:
        if (value := self._observe()) != self._seen:
            self._seen, self._seen_at, self._pending = value, now, True
        if self._pending and now - self._seen_at >= SETTLE_SECONDS:
            self._pending = False
            return True
        return False
