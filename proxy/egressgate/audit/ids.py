"""Finding missing and repeated decisions by their ids: a process's prefix, and a counter."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

MAX_RUNS = 10_000  # for each process; a log that has been through grep has a gap at every line


class IdLedger:
    """Keeps runs of consecutive numbers, so its memory does not follow the records.

    A log may begin or end in the middle of a process's life, so only what lies between counts.
    Past `MAX_RUNS`, the lowest runs are folded into one, of which only the number missing is kept.
    """

    def __init__(self) -> None:
        self.repeated = 0
        self._runs: dict[str, list[range]] = defaultdict(list)
        self._folded: Counter[str] = Counter()

    def add(self, ids: list[str]) -> None:
        ids, start = sorted(ids), 0
        while start < len(ids):
            prefix = ids[start].rpartition("-")[0]
            stop = bisect_left(ids, f"{prefix}.", start + 1)  # "." comes right after "-"
            if not self._add_as_one_run(ids[start:stop]):
                self._add_each(ids[start:stop])
            start = stop

    def take_in(self, other: IdLedger) -> None:
        self.repeated += other.repeated
        for prefix, runs in other._runs.items():
            for run in runs:
                self._add_run(prefix, run)
        self._folded += other._folded

    @property
    def missing(self) -> int:
        return self._folded.total() + sum(len(gap) for _, gap in self.gaps())

    def gaps(self) -> Iterator[tuple[str, range]]:
        for prefix, runs in self._runs.items():
            for before, after in pairwise(runs):
                yield prefix, range(before.stop, after.start)

    def _add_as_one_run(self, ids: list[str]) -> bool:
        """The usual case, checked without a step of Python for each id."""
        prefix, _, first = ids[0].rpartition("-")
        if not (_is_number(first) and prefix.isalnum()):
            return False
        run = range(int(first), int(first) + len(ids))
        if " ".join(ids) + " " != f"{prefix}-%d " * len(ids) % tuple(run):
            return False
        self._add_run(prefix, run)
        return True

    def _add_each(self, ids: list[str]) -> None:
        numbers: dict[str, list[int]] = defaultdict(list)
        for prefix, _, number in (text.rpartition("-") for text in ids):
            if _is_number(number):
                numbers[prefix].append(int(number))
        for prefix, found in numbers.items():
            for run in _runs_in(sorted(found)):
                self._add_run(prefix, run)

    def _add_run(self, prefix: str, new: range) -> None:
        runs = self._runs[prefix]
        first = last = bisect_left(runs, new.start, key=lambda run: run.stop)
        start, stop = new.start, new.stop
        while last < len(runs) and (old := runs[last]).start <= new.stop:
            overlap = min(old.stop, new.stop) - max(old.start, new.start)
            filled = min(overlap, self._folded[prefix]) if last == 0 else 0
            self._folded[prefix] -= filled
            self.repeated += overlap - filled
            start, stop = min(start, old.start), max(stop, old.stop)
            last += 1
        runs[first:last] = [range(start, stop)]
        if len(runs) > MAX_RUNS:
            lowest = runs[: MAX_RUNS // 2]
            whole = range(lowest[0].start, lowest[-1].stop)
            self._folded[prefix] += len(whole) - sum(map(len, lowest))
            runs[: len(lowest)] = [whole]


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 19


def _runs_in(numbers: list[int]) -> Iterator[range]:
    start = numbers[0]
    for before, number in pairwise(numbers):
        if number != before + 1:
            yield range(start, before + 1)
            start = number
    yield range(start, numbers[-1] + 1)
