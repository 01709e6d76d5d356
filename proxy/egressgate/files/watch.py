"""Noticing that files have changed, and have then been left alone.

Polling `stat` sees a rename, a rewrite in place and a swapped symlink alike, on every file system.
"""

import errno
import os
from collections.abc import Callable, Iterable

SETTLE_SECONDS = 0.5
_NO_FILE = ""


def fingerprint(path: str) -> object:
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib would triple a poll's cost)
    except OSError as error:
        return error.errno
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Watch:
    """Reports each change of a file once, when that file has held still for `SETTLE_SECONDS`."""

    def __init__(
        self, paths: Callable[[], Iterable[str]], observe: Callable[[str], object] = fingerprint
    ) -> None:
        self._paths = paths
        self._observe = observe
        self._seen = self._look()
        self._changed_at: dict[str, float] = {}
        self._is_touched = False

    def touch(self) -> None:
        """Report a change even if none is seen."""
        self._is_touched = True

    def retry(self, now: float) -> None:
        """Report a change a little later, for a failure that may pass with no change to see."""
        self._changed_at[_NO_FILE] = now

    def is_settled(self, path: str) -> bool:
        """Whether the file is as it was when its last change was reported."""
        is_same = self._observe(path) == self._seen.get(path, errno.ENOENT)
        return is_same and path not in self._changed_at

    def poll(self, now: float) -> bool:
        if (seen := self._look()) != self._seen:
            changed = (path for path, _ in seen.items() ^ self._seen.items())
            self._changed_at.update(dict.fromkeys(changed, now))
            self._seen = seen
        settled = [path for path, at in self._changed_at.items() if now - at >= SETTLE_SECONDS]
        for path in settled:
            del self._changed_at[path]
        is_touched, self._is_touched = self._is_touched, False
        return is_touched or bool(settled)

    def _look(self) -> dict[str, object]:
        return {path: self._observe(path) for path in self._paths()}
