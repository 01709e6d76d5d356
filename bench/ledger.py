"""Checking our decision log against what was asked for, one file after another."""

from collections import Counter, defaultdict
from pathlib import Path

import msgspec

from bench.client import Tally
from bench.errors import WrongAnswer


class _Record(msgspec.Struct, gc=False):
    event: str
    id: str = ""
    decision: str = ""
    kind: str = ""
    client: str = ""
    sandbox: str = ""
    environment: str = ""
    credentials: tuple[str, ...] | dict[str, object] = ()  # a policy's are a map


class Ledger:
    def __init__(self) -> None:
        self.records = 0
        self.by_client: defaultdict[str, Tally] = defaultdict(Counter)
        self._last_number: Counter[str] = Counter()
        self._unclosed: dict[str, Tally] = {}

    def read(self, path: Path) -> None:
        """Each line is whole, ids have no gap, and a close follows an allow that had none."""
        decode = msgspec.json.Decoder(_Record).decode
        with path.open("rb") as file:
            for line in file:
                try:
                    self._enter(decode(line))
                except msgspec.DecodeError:
                    raise WrongAnswer(f"the log has a broken line: {line[:200]!r}") from None

    def check(self, asked: Tally, client: str = "127.0.0.1") -> None:
        """For when the proxy has stopped and all its files are read."""
        if self._unclosed:
            count, first = len(self._unclosed), min(self._unclosed)
            raise WrongAnswer(f"the log has no close for {count} allows, such as {first}")
        if (logged := self.by_client[client]) != asked:
            keys = [key for key in logged | asked if logged[key] != asked[key]][:10]
            has, sent = ({key: tally[key] for key in keys} for tally in (logged, asked))
            raise WrongAnswer(f"the log has {has}, but the load sent {sent}")

    def _enter(self, record: _Record) -> None:
        self.records += 1
        if record.event == "decision":
            prefix, _, number = record.id.rpartition("-")
            self._last_number[prefix] += 1
            if number != str(expected := self._last_number[prefix]):
                raise WrongAnswer(f"the log has {record.id} in place of {prefix}-{expected}")
            tally = self.by_client[record.client]
            tally[record.decision, record.kind] += 1
            if record.sandbox:
                tally[record.sandbox, record.environment] += 1
            if record.decision == "allow" and record.kind != "dns":  # a lookup opens nothing
                self._unclosed[record.id] = tally
        elif record.event == "close":
            if record.id not in self._unclosed:
                raise WrongAnswer(f"the log closes {record.id}, which is not open")
            tally = self._unclosed.pop(record.id)
            for name in record.credentials:
                tally["credential", name] += 1
