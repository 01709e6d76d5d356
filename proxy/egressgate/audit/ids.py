"""Finding missing and repeated decisions by their ids: a process's prefix, and a counter."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise


class IdLedger:
    """Keeps runs of consecutive numbers, so its memory follows the gaps and not the records.

    A log may begin or end in the middle of a process's life, so only what lies between counts.
    """

    def __init__(self) -> None:
        self.repeated = 0
        self._runs: dict[str, list[range]] = defaultdict(list)

    def add(self, ids: list[str]) -> None:
        if ids and not self._add_as_one_run(ids):
            numbers: dict[str, list[int]] = defaultdict(list)
            for prefix, _, number in (text.rpartition("-") for text in ids):
                if _is_number(number):
                    numbers[prefix].append(int(number))
            for prefix, found in numbers.items():
                for run in _runs_in(found):
                    self._add_run(prefix, run)

    @property
    def missing(self) -> int:
        return sum(len(gap) for _, gap in self.gaps())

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

    def _add_run(self, prefix: str, new: range) -> None:
        runs = self._runs[prefix]
        first = last = bisect_left(runs, new.start, key=lambda run: run.stop)
        start, stop = new.start, new.stop
        while last < len(runs) and (old := runs[last]).start <= new.stop:
            self.repeated += min(old.stop, new.stop) - max(old.start, new.start)
            start, stop = min(start, old.start), max(stop, old.stop)
            last += 1
        runs[first:last] = [range(start, stop)]


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 19


def _runs_in(numbers: list[int]) -> Iterator[range]:
    start = numbers[0]
    for before, number in pairwise(numbers):
        if number != before + 1:
            yield range(start, before + 1)
            start = number
    yield range(start, numbers[-1] + 1)
