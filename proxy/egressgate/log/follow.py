"""Following logs as they grow and are rotated."""

import os
import select
import stat
import time
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path

from egressgate.log.reader import Damage, Entry, PolicyChange
from egressgate.log.sources import Source, find_logs, identity
from egressgate.settings import CannotRun

POLL_SECONDS = 0.2
GRACE_SECONDS = 5  # a proxy writes on in a renamed file until it has noticed

_COMPRESSED = {".gz", ".bz2", ".xz", ".zst"}


def follow_logs(paths: list[Path], damage: Damage) -> Iterator[list[Entry] | None]:
    """Records as they come, and None when all so far are read. It ends only if all are pipes."""
    given: Counter[object] = Counter()
    logs: dict[object, _Followed] = {}

    def start(path: Path) -> None:
        log = _Followed(Source(path, damage), given)
        if logs.setdefault(log.identity, log) is not log:  # it was renamed since we listed it
            log.close()

    for path, _ in find_logs(paths).values():
        start(path)
    growing = [x for x in paths if x.is_file() or x.is_dir()]
    while logs or growing:
        for log in list(logs.values()):
            may_grow = log.is_file and growing and time.monotonic() < log.listed_at + GRACE_SECONDS
            has_ended = yield from log.catch_up()
            if has_ended and not may_grow:
                yield logs.pop(log.identity).close()
        yield None
        time.sleep(POLL_SECONDS)
        for place in growing:
            with suppress(CannotRun):  # between a rename and its new file
                found = find_logs([place])
                for key in found.keys() & logs.keys():
                    logs[key].listed_at = time.monotonic()
                for key, (path, _) in found.items():
                    # A new compressed file repeats what we have read, and may be half written.
                    if key not in logs and path.suffix not in _COMPRESSED:
                        with suppress(CannotRun):  # a copy may not be readable yet
                            start(path)


class _Followed:
    """An open log, less the records that have been given already from a copy of it.

    Copies begin with the same decision or close. `given` counts such records by that first one.
    """

    def __init__(self, source: Source, given: Counter[object]) -> None:
        status = os.fstat(source.file.fileno())
        self.identity = identity(status)
        self.is_file = stat.S_ISREG(status.st_mode)
        self.listed_at = time.monotonic()
        self._source = source
        self._given = given
        self._first: object = None
        self._position = 0

    def catch_up(self) -> Generator[list[Entry], None, bool]:
        """Read what is there. Whether that was up to the end."""
        source = self._source
        deadline = time.monotonic() + 1  # a pipe may never pause
        while self.is_file or (
            time.monotonic() < deadline and select.select([source.file], [], [], 0.05)[0]
        ):
            if self.is_file and source.was_truncated():
                yield self._news(source.rewind())
                self._first, self._position = None, 0
            if (entries := source.read()) is None:
                return True
            yield self._news(entries)
        return False

    def close(self) -> list[Entry]:
        return self._news(self._source.close())

    def _news(self, entries: list[Entry]) -> list[Entry]:
        policies = [x for x in entries if isinstance(x, PolicyChange)]
        if not (others := [x for x in entries if not isinstance(x, PolicyChange)]):
            return entries
        self._first = self._first or (type(others[0]), others[0].id, others[0].ts)
        news = others[self._given[self._first] - self._position :]
        self._position += len(others)
        self._given[self._first] += len(news)
        return [*policies, *news]
