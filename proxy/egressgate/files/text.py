"""A bounded file, as text."""

import json
import stat
from functools import cache
from pathlib import Path

from egressgate.files.problems import Report, UnreadableFile

MAX_BYTES = 8 * 1024 * 1024


def read_text(path: Path, report: Report) -> str:
    try:
        status = path.stat()
        is_file = stat.S_ISREG(status.st_mode)
        data = _read(path) if is_file else _read_once(path, status.st_dev, status.st_ino)
    except OSError as error:
        report.error(None, f"Cannot read the file: {error.strerror}.")
        raise UnreadableFile(report.errors) from None
    if len(data) > MAX_BYTES:
        raise report.fatal(None, f"The file is larger than the limit of {MAX_BYTES >> 20} MiB.")
    try:
        return data.decode(json.detect_encoding(data))  # UTF-8, -16 or -32, with or without a BOM
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise report.fatal(line, "This is not Unicode text. Save the file as UTF-8.") from None


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


@cache
def _read_once(path: Path, *_identity: int) -> bytes:
    """Read again, as for a reload, a pipe would be empty or would wait for ever."""
    return _read(path)
