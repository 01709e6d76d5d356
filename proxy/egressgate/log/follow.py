"""Following logs as they grow and are rotated."""

import os
import select
import stat
import time
from collections.abc import Generator, Iterator
from pathlib import Path

from egressgate.log.reader import Damage, Entry
from egressgate.log.sources import Source, find_logs
from egressgate.settings import CannotRun

POLL_SECONDS = 0.2
GRACE_SECONDS = 5  # a proxy writes on in a renamed file until it has noticed


def follow_logs(paths: list[Path], damage: Damage) -> Iterator[list[Entry] | None]:
    """Records as they come, and None when all so far are read. It ends only if all are pipes."""
    sources = {key: Source(path, damage) for key, (path, _) in find_logs(paths).items()}
    last_listed = dict.fromkeys(sources, time.monotonic())
    growing = [x for x in paths if x.is_file() or x.is_dir()]
    while sources or growing:
        for key, source in list(sources.items()):
            is_file = stat.S_ISREG(os.fstat(source.file.fileno()).st_mode)
            is_listed = time.monotonic() - last_listed[key] < GRACE_SECONDS
            has_ended = yield from _catch_up(source, is_file)
            if has_ended and not (is_file and growing and is_listed):
                yield sources.pop(key).close()
                del last_listed[key]
        yield None
        time.sleep(POLL_SECONDS)
        for key, path in _list_again(growing):
            if key not in sources and path.suffix != ".gz":  # a new .gz repeats what we have read
                sources[key] = Source(path, damage)
            if key in sources:
                last_listed[key] = time.monotonic()


def _catch_up(source: Source, is_file: bool) -> Generator[list[Entry], None, bool]:
    """Read what is there. Whether that was up to the end."""
    if is_file and os.fstat(source.file.fileno()).st_size < source.file.tell():
        yield source.rewind()
    deadline = time.monotonic() + 1  # a pipe may never pause
    while is_file or (
        time.monotonic() < deadline and select.select([source.file], [], [], 0.05)[0]
    ):
        if (entries := source.read()) is None:
            return True
        yield entries
    return False


def _list_again(paths: list[Path]) -> Iterator[tuple[object, Path]]:
    for path in paths:
        try:
            yield from ((key, found) for key, (found, _) in find_logs([path]).items())
        except CannotRun:
            pass  # it is between a rename and its new file
