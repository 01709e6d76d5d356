"""Counting what a gate logs. Nothing is counted by host or by sandbox, which have no bound."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING

from egressgate.log.records import CloseRecord, DecisionRecord, Record

if TYPE_CHECKING:
    from egressgate.gate.gate import Gate

BUCKETS_MS = (5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 60_000)


@dataclass
class Reading:
    decisions: Counter[tuple[str | None, str, str]] = field(default_factory=Counter)
    """By environment, decision and reason."""
    errors: Counter[str] = field(default_factory=Counter)
    durations: Counter[int] = field(default_factory=Counter)
    """Of requests, by the number of their bucket."""
    total_ms: int = 0
    bytes_up: int = 0
    bytes_down: int = 0
    restarts: int = 0
    connections: int = 0
    failing_logs: int = 0

    @classmethod
    def sum(cls, readings: Iterable[Reading]) -> Reading:
        total = cls()
        for reading in readings:
            for name in (x.name for x in fields(cls)):
                setattr(total, name, getattr(total, name) + getattr(reading, name))
        return total

    def without_gauges(self) -> Reading:
        return replace(self, connections=0, failing_logs=0)


class Meter:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._so_far = Reading()

    def observe(self, records: list[Record]) -> None:
        so_far = self._so_far
        decisions, durations = [], so_far.durations
        for record in records:
            if type(record) is DecisionRecord:
                decisions.append((record.environment, record.decision, record.reason))
            elif type(record) is CloseRecord:
                if record.parent is None:  # a tunnel counts the requests inside it
                    so_far.bytes_up += record.bytes_up
                    so_far.bytes_down += record.bytes_down
                if record.status and record.status != 101:
                    durations[bisect_left(BUCKETS_MS, record.duration_ms)] += 1
                    so_far.total_ms += record.duration_ms
                if record.error:
                    so_far.errors[record.error] += 1
        so_far.decisions.update(decisions)  # this counts in C

    def read(self) -> Reading:
        is_logging = self._gate.journal.writer.flush()
        permits = self._gate.permits.values()
        under_way = Reading(
            bytes_up=sum(x.bytes_up for x in permits),
            bytes_down=sum(x.bytes_down for x in permits),
            connections=self._gate.clients.count_connections(),
            failing_logs=not is_logging,
        )
        return Reading.sum([self._so_far, under_way])
