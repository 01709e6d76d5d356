"""Keeping single files covered while the command runs.

A cover is a mount, which stays with the file that it was put on. So a file that is saved anew from
outside is bare, as is a socket that is bound later, until `renew` finds it.
"""

import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from egressgate.sandbox.run.aliases import with_aliases
from egressgate.sandbox.run.kernel import MS_BIND, MS_REC, make_read_only, mount

RENEW_SECONDS = 0.2

_RUN = ("/run/", "/var/run/")  # the sandbox has its own


class Covers:
    def __init__(self, hidden: Iterable[Path], read_only: Iterable[Path]) -> None:
        """Call this before leaving the machine's network, whose sockets it goes on seeing."""
        self._secrets, self._rules = _files_among(hidden), _files_among(read_only)
        self._table = Path("/proc/net/unix").open("rb", buffering=0)  # noqa: SIM115
        self._blank = -1
        self._overlays: dict[Path, int] = {}
        self._shown: list[os.stat_result] = []

    def outside_sockets(self) -> list[Path]:
        """The socket files that lead to other programs."""
        self._table.seek(0)
        lines = filter(str.strip, os.fsdecode(self._table.readall()).split("\n"))
        names = {line.split(maxsplit=7)[-1] for line in lines}
        paths = (x for x in names if x.startswith("/") and not x.startswith(_RUN))
        return [Path(x) for x in paths if is_a(stat.S_ISSOCK, x)]

    def make_blank(self, path: Path) -> None:
        """Make the unreadable file that `hide` shows."""
        path.touch(0)
        self._blank = self._hold(path)

    def hide(self, path: Path) -> None:
        self._show(self._blank, path)

    def overlay(self, path: Path, source: Path) -> None:
        self._overlays[path] = self._hold(source)
        self._show(self._overlays[path], path)

    def _hold(self, source: Path) -> int:
        """A file to show elsewhere, read-only. That goes on working once its own path is gone."""
        cover(source, source)
        self._shown.append(source.stat())
        return os.open(source, os.O_PATH)

    def _show(self, held: int, path: Path) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):  # it may have gone, or be a pipe
            if self._is_bare(path):
                mount(f"/proc/self/fd/{held}", path.resolve(), MS_BIND)

    def renew(self) -> None:
        for path in with_aliases(filter(self._is_bare, self._secrets + self.outside_sockets())):
            self.hide(path)
        for path, held in self._overlays.items():
            self._show(held, path)
        for path in with_aliases(filter(_is_writable_file, self._rules)):
            with suppress(OSError):  # it was replaced again, which the next call will find
                _keep_from_writing(path)

    def _is_bare(self, path: Path) -> bool:
        with suppress(OSError):
            found = path.stat()
            is_a_file = stat.S_IFMT(found.st_mode) in (stat.S_IFREG, stat.S_IFSOCK, stat.S_IFIFO)
            return is_a_file and not any(os.path.samestat(found, x) for x in self._shown)
        return False


def cover(target: Path, source: Path) -> None:
    """Show `source` there, read-only."""
    mount(source, target, MS_BIND | MS_REC)
    make_read_only(target)


def is_a(kind: Callable[[int], bool], path: Path | str) -> bool:
    with suppress(OSError):
        return kind(Path(path).stat().st_mode)
    return False


def _keep_from_writing(path: Path) -> None:
    """The name is looked up once for the mount, as the command may be changing what it leads to."""
    fd = os.open(path, os.O_PATH)
    try:
        mount(f"/proc/self/fd/{fd}", f"/proc/self/fd/{fd}", MS_BIND)
    finally:
        os.close(fd)
    make_read_only(path)


def _files_among(paths: Iterable[Path]) -> list[Path]:
    """Those yet to be made too. A pipe is left out, as its path means another thing inside."""
    return [x.absolute() for x in paths if is_a(stat.S_ISREG, x) or not is_a(bool, x)]


def _is_writable_file(path: Path) -> bool:
    with suppress(OSError):
        return path.is_file() and not os.statvfs(path).f_flag & os.ST_RDONLY
    return False
