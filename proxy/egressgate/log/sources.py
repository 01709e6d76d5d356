"""Where logs come from: files, folders, gzip and standard input."""

import codecs
import gzip
import os
import re
import stat
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from io import BufferedReader
from pathlib import Path

from egressgate.files.problems import printable
from egressgate.log.reader import Damage, Entry, LogParser
from egressgate.settings import CannotRun

STDIN = Path("-")

_READ_BYTES = 128 * 1024  # its records then fit the processor's cache
_TAIL_BYTES = 1024  # enough to hold a time and an id
_CUT_SEARCH = 4096
_GZIP = b"\x1f\x8b"
_UTF16 = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE  # as PowerShell's `>` writes
# With what rotation adds: decisions.jsonl.1, decisions.log-20270102.gz.
_LOG_NAME = re.compile(r"\.(jsonl|ndjson|json|log|gz)\b", re.IGNORECASE)


def find_logs(paths: Iterable[Path]) -> dict[object, tuple[Path, int]]:
    """Each file once, by its identity, with its size.

    The oldest come first, so that a close follows its decision however a shell has sorted them.
    """
    files = []
    for given in paths:
        try:
            files += _expand(given)
        except OSError as error:
            raise CannotRun(f"Cannot read {error.filename or given}: {error.strerror}.") from None
    files.sort(key=lambda file: file[1].st_mtime_ns)
    return {identity(status): (path, status.st_size) for path, status in files}


def identity(status: os.stat_result) -> object:
    return status.st_dev, status.st_ino


def _expand(path: Path) -> list[tuple[Path, os.stat_result]]:
    status = os.fstat(0) if path == STDIN else path.stat()
    if not stat.S_ISDIR(status.st_mode):
        return [(path, status)]

    def fail(error: OSError) -> None:
        raise error

    paths = (folder / name for folder, _, names in path.walk(on_error=fail) for name in names)
    files = []
    for log in (x for x in paths if _LOG_NAME.search(x.name)):
        with suppress(FileNotFoundError):  # `is_file` would pass over one that we may not read, too
            if stat.S_ISREG((status := log.stat()).st_mode):
                files.append((log, status))
    if not files:
        raise CannotRun(f"{path} holds no log: no file ends in .jsonl, .json, .log or .gz.")
    return sorted(files)


class Source:
    """One open log. `read` gives what is there now, and may be called again when there is more."""

    def __init__(self, path: Path, damage: Damage) -> None:
        self.name = "standard input" if path == STDIN else printable(str(path))
        self._damage = damage
        try:
            self.file: BufferedReader = (
                os.fdopen(os.dup(0), "rb") if path == STDIN else path.open("rb")
            )
        except OSError as error:
            raise CannotRun(f"Cannot read {self.name}: {error.strerror}.") from None
        self._begin()

    def _begin(self) -> None:
        self._parser = LogParser(self.name, self._damage)
        self._read: Callable[[int], bytes] | None = None
        self._is_compressed = False
        self._decoder: codecs.IncrementalDecoder | None = None
        self._tail = b""

    @property
    def lines(self) -> int:
        return self._parser.line

    def cuts(self, least: int, most: int) -> list[int]:
        """The ends of up to `most` parts of `least` bytes or more, if the file can be read so.

        Each is at a line's end. The last is a little short of the file's, where a line may be torn.
        """
        fd = self.file.fileno()
        size = os.fstat(fd).st_size
        count = min(most, size // least)
        if count < 2 or self.file.tell() or os.pread(fd, 2, 0) in (_GZIP, *_UTF16):
            return []
        guesses = ((size - _CUT_SEARCH) * number // count for number in range(1, count + 1))
        found = ((x, os.pread(fd, _CUT_SEARCH, x).find(b"\n")) for x in guesses)
        cuts = sorted({guess + offset + 1 for guess, offset in found if offset >= 0})
        return cuts if len(cuts) > 1 else []

    def skip(self, cut: int, lines: int) -> None:
        """Go on from one of the `cuts`, which is so many lines ahead."""
        self.file.seek(cut)
        self._read, self._tail = self.file.read1, b"\n"
        self._parser.line += lines

    def read(self, until: int | None = None) -> list[Entry] | None:
        """The records in the next stretch; None at the end, or at the cut `until`."""
        size = _READ_BYTES if until is None else min(_READ_BYTES, until - self.file.tell())
        if not (size and (data := self._read_bytes(size))):
            return None
        if not self._tail and data.startswith(_UTF16):
            self._decoder = codecs.getincrementaldecoder("utf-16")("replace")
        self._tail = (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        return self._parser.feed(self._decoder.decode(data).encode() if self._decoder else data)

    def _read_bytes(self, size: int) -> bytes:
        try:
            if self._read is None:
                if not (start := self.file.peek(2)):
                    return b""
                self._is_compressed = start.startswith(_GZIP)
                stream = gzip.GzipFile(fileobj=self.file) if self._is_compressed else self.file
                self._read = stream.read1
            return self._read(size)
        except EOFError, gzip.BadGzipFile, zlib.error:
            self._damage.cut_files += 1
            self._damage.note(self.name)
            self._read = lambda _: b""
            return b""
        except OSError as error:
            raise CannotRun(f"Cannot read {self.name}: {error.strerror}.") from None

    def was_truncated(self) -> bool:
        """Whether what was last read has gone. The size cannot tell: a file may have regrown."""
        if self._is_compressed:
            return False
        size = len(self._tail)
        return os.pread(self.file.fileno(), size, self.file.tell() - size) != self._tail

    def rewind(self) -> list[Entry]:
        """Start again, after the file was truncated."""
        last = self._parser.finish()
        self.file.seek(0)
        self._begin()
        return last

    def close(self) -> list[Entry]:
        """Gives the record on a last line that has no line end."""
        self.file.close()
        return self._parser.finish()
