"""Where logs come from: files, folders, gzip and standard input."""

import codecs
import gzip
import json
import os
import re
import stat
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader
from pathlib import Path

from egressgate.log.reader import Damage, Entry, LogParser
from egressgate.settings import CannotRun

STDIN = Path("-")

_READ_BYTES = 128 * 1024  # its records then fit the processor's cache
_GZIP = b"\x1f\x8b"
# With what rotation adds: decisions.jsonl.1, decisions.log-20270102.gz. Docker's own end in .log.
_LOG_NAME = re.compile(r"\.(jsonl|ndjson|json|log|gz)\b", re.IGNORECASE)


def find_logs(paths: Iterable[Path]) -> dict[object, tuple[Path, int]]:
    """Each file once, by its identity, with its size. Those of a folder come oldest first."""
    found: dict[object, tuple[Path, int]] = {}
    for given in paths:
        try:
            for path, status in _expand(given):
                found.setdefault((status.st_dev, status.st_ino), (path, status.st_size))
        except OSError as error:
            raise CannotRun(f"Cannot read {error.filename or given}: {error.strerror}.") from None
    return found


def _expand(path: Path) -> list[tuple[Path, os.stat_result]]:
    status = os.fstat(0) if path == STDIN else path.stat()
    if not stat.S_ISDIR(status.st_mode):
        return [(path, status)]

    def fail(error: OSError) -> None:
        raise error

    paths = (folder / name for folder, _, names in path.walk(on_error=fail) for name in names)
    files = [(x, x.stat()) for x in paths if _LOG_NAME.search(x.name) and x.is_file()]
    if not files:
        raise CannotRun(f"{path} holds no log: no file ends in .jsonl, .json, .log or .gz.")
    return sorted(files, key=lambda file: (file[1].st_mtime_ns, file[0]))


class Source:
    """One open log. `read` gives what is there now, and may be called again when there is more."""

    def __init__(self, path: Path, damage: Damage) -> None:
        self.name = "standard input" if path == STDIN else str(path)
        self._damage = damage
        self._parser = LogParser(self.name, damage)
        self._read: Callable[[int], bytes] | None = None
        self._decoder: codecs.IncrementalDecoder | None = None
        try:
            self.file: BufferedReader = (
                os.fdopen(os.dup(sys.stdin.fileno()), "rb") if path == STDIN else path.open("rb")
            )
        except OSError as error:
            raise CannotRun(f"Cannot read {self.name}: {error.strerror}.") from None

    @property
    def is_compressed(self) -> bool:
        return self.file.peek(2).startswith(_GZIP)

    def read(self) -> list[Entry] | None:
        """The records in the next stretch, or None at the end."""
        if self._read is None:
            self._read = (
                gzip.GzipFile(fileobj=self.file).read1 if self.is_compressed else self.file.read1
            )
        try:
            data = self._read(_READ_BYTES)
        except (EOFError, gzip.BadGzipFile, zlib.error):
            self._damage.cut_files += 1
            self._damage.note(self.name)
            self._read, data = lambda _: b"", b""
        except OSError as error:
            raise CannotRun(f"Cannot read {self.name}: {error.strerror}.") from None
        if not data:
            return None
        if self._decoder is None:  # PowerShell's `>` writes UTF-16
            self._decoder = codecs.getincrementaldecoder(json.detect_encoding(data))("replace")
        return self._parser.feed(self._decoder.decode(data).encode())

    def rewind(self) -> list[Entry]:
        """Start again, after the file was truncated."""
        last = self._parser.finish()
        self.file.seek(0)
        self._parser = LogParser(self.name, self._damage)
        return last

    def close(self) -> list[Entry]:
        """Gives the record on a last line that has no line end."""
        self.file.close()
        return self._parser.finish()


def read_logs(
    paths: Iterable[Path], damage: Damage, advance: Callable[[int], None]
) -> Iterator[list[Entry]]:
    """Every record, a stretch at a time. `advance` is told of each step through a file's bytes."""
    for path in paths:
        source, position = Source(path, damage), 0
        while (entries := source.read()) is not None:
            yield entries
            if source.file.seekable():
                advance(source.file.tell() - position)
                position = source.file.tell()
        yield source.close()
