"""What an operator does meanwhile: change the policy, rotate the log, and watch the memory."""

import signal
from collections import Counter
from collections.abc import Iterator
from time import monotonic

from bench.lab import Subject
from bench.ledger import Ledger
from bench.loop import Task
from bench.proxies import Egressgate

_GUEST = "guest.example.com"
_PAUSE, _POLL = 1.0, 0.05
_MEMORY_SAMPLES = 200


class Upkeep:
    def __init__(self, subject: Subject, proxy: Egressgate, seconds: float) -> None:
        self._subject, self._proxy, self._seconds = subject, proxy, seconds
        self._deadline = monotonic() + seconds
        self.ledger = Ledger()
        self.resident: list[int] = []
        self.done: Counter[str] = Counter()

    def tasks(self) -> Iterator[Task[None]]:
        yield from (self._reload(), self._rotate(), self._watch_memory())

    def _reload(self) -> Task[None]:
        """List a host and open a tunnel to it. Unlisting it must cut that tunnel, and no other."""
        client, entries = self._subject.client, self._subject.hosts.entries
        while monotonic() < self._deadline or not self.done["policy reloads"]:
            self._proxy.write_policy([*entries, _GUEST])
            while not (yield from client.is_allowed(_GUEST)):
                yield _POLL
            with client.dial() as tunnel:
                yield from client.open_tunnel(tunnel, _GUEST)
                self._proxy.write_policy(entries)
                yield from tunnel.skip_to_end()
            with client.dial() as stream:
                yield from client.refused_get(stream, _GUEST)
            self.done["policy reloads"] += 2

    def _rotate(self) -> Task[None]:
        """Rename the log, with SIGHUP every other time. The old file is checked, then removed."""
        log = self._proxy.log
        while monotonic() + _PAUSE < self._deadline or not self.done["log rotations"]:
            yield _PAUSE
            rotated = log.replace(log.with_suffix(".1"))
            if self.done["log rotations"] % 2:
                self._subject.process.send_signal(signal.SIGHUP)
            while not (log.exists() and log.stat().st_size):
                yield _POLL
            self.ledger.read(rotated)
            rotated.unlink()
            self.done["log rotations"] += 1

    def _watch_memory(self) -> Task[None]:
        while True:
            self.resident.append(self._subject.process.resident_bytes())
            if monotonic() >= self._deadline and len(self.resident) >= 4:  # one for each quarter
                return
            yield max(_POLL, self._seconds / _MEMORY_SAMPLES)
