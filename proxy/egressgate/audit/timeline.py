"""Attempts over time, in bounded memory: its steps widen as the period grows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime

from egressgate.audit.traffic import Attempts, Result, Tally

MAX_STEPS = 120

# In seconds. Each is a multiple of the one before, and from then on they double.
_WIDTHS = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10800, 21600, 43200, 86400)


class Timeline:
    def __init__(self, admits: Callable[[Tally], bool]) -> None:
        self.width = 1
        self._admits = admits
        self._steps: dict[int, Counter[Result]] = defaultdict(Counter)
        # Whether a lookup is an attempt is known only at the end.
        self._lookups: dict[object, Counter[int]] = defaultdict(Counter)

    def add(self, attempts: Attempts) -> None:
        admits = self._admits
        if lookups := [pair for pair in attempts if pair[0].kind == "dns"]:
            self._hold(lookups)
            attempts = [pair for pair in attempts if pair[0].kind != "dns"]
        results = [tally.result for tally, _ in attempts if admits(tally)]
        times = [time for _, time in attempts]
        if results and (step := self._step_of(min(times))) == self._step_of(max(times)):
            self._steps[step].update(results)  # as nearly all of a long log does
        else:
            for tally, time in attempts:
                if admits(tally):
                    self._steps[self._step_of(time)][tally.result] += 1
        if len(self._steps) > MAX_STEPS:
            self._fit()

    def add_lookups(self, tallies: Iterable[Tally]) -> None:
        """Draw the lookups that these final tallies count as attempts."""
        for tally in tallies:
            if tally.kind == "dns" and tally.attempts:
                for second, number in self._lookups.pop(_lookup_key(tally), Counter()).items():
                    self._steps[second - second % self.width][tally.result] += number

    def steps(self) -> list[tuple[int, Counter[Result]]]:
        """Each step's first second and its counts, with no step left out."""
        if not self._steps:
            return []
        self._fit()
        seconds = range(min(self._steps), max(self._steps) + 1, self.width)
        return [(second, self._steps.get(second, Counter())) for second in seconds]

    def _hold(self, lookups: Attempts) -> None:
        for tally, time in lookups:
            if self._admits(tally):
                step = self._step_of(time)
                self._steps.setdefault(step, Counter())  # so that the steps widen for it
                self._lookups[_lookup_key(tally)][step] += 1

    def _step_of(self, time: datetime) -> int:
        return int(time.timestamp() // self.width) * self.width

    def _fit(self) -> None:
        while (max(self._steps) - min(self._steps)) // self.width >= MAX_STEPS:
            self.width = next((x for x in _WIDTHS if x > self.width), self.width * 2)
            narrow, self._steps = self._steps, defaultdict(Counter)
            for second, counts in narrow.items():
                self._steps[second - second % self.width].update(counts)


def _lookup_key(tally: Tally) -> object:
    return tally.host, tally.sandbox, tally.result
