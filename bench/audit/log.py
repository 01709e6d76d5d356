"""A seeded log like a busy proxy's: a few hosts get most attempts, and closes come out of order."""

import random
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from time import gmtime, strftime

import msgspec

from egressgate.log.records import FORMAT, CloseRecord, DecisionRecord, Record

_START = 1_798_884_000
_BATCH = 10_000


class SyntheticLog:
    def __init__(self, records: int, hosts: int, processes: int = 1) -> None:
        self.attempts: Counter[str] = Counter()
        self._records = records
        self._random = random.Random(records)
        self._hosts = [
            f"service-{n}.example.net" if n % 10 == 3 else f"service-{n}.cdn.example.com"
            for n in range(hosts)
        ]
        self._weights = list(accumulate(1 / (rank + 1) for rank in range(hosts)))
        self._numbers = dict.fromkeys((f"5be01c{n:02x}" for n in range(processes)), 0)

    def batches(self) -> Iterator[bytes]:
        encode, waiting = msgspec.json.Encoder().encode_lines, list[CloseRecord]()
        for done in range(0, self._records, _BATCH):
            batch: list[Record] = []
            for index in range(done, min(done + _BATCH, self._records)):
                second, millisecond = divmod(index * 7, 1000)
                ts = f"{strftime('%Y-%m-%dT%H:%M:%S', gmtime(_START + second))}.{millisecond:03}Z"
                if len(waiting) > 100:
                    batch.append(close := waiting.pop(self._random.randrange(100)))
                    close.ts = ts
                else:
                    batch.append(decision := self._decide(ts))
                    if decision.decision == "allow":
                        waiting.append(self._close(decision))
            yield encode(batch)

    def _decide(self, ts: str) -> DecisionRecord:
        (host,) = self._random.choices(self._hosts, cum_weights=self._weights)
        prefix = self._random.choice(list(self._numbers))
        self._numbers[prefix] += 1
        self.attempts[host] += 1
        is_listed = host.endswith(".com")
        return DecisionRecord(
            v=FORMAT,
            ts=ts,
            event="decision",
            id=f"{prefix}-{self._numbers[prefix]}",
            decision="allow" if is_listed else "deny",
            enforced=True,
            reason="allowed_host" if is_listed else "host_not_allowed",
            rule="*.cdn.example.com" if is_listed else None,
            host=host,
            port=443,
            kind="connect",
            method="CONNECT",
            client=f"192.0.2.{self._random.randrange(1, 9)}",
            environment="bench",
            policy="9f2c41d07be3",
        )

    def _close(self, decision: DecisionRecord) -> CloseRecord:
        up, down, duration = (self._random.randrange(most) for most in (5000, 500_000, 9000))
        host = decision.host or ""
        return CloseRecord(
            FORMAT, "", "close", decision.id, host, up, down, duration, "203.0.113.7"
        )
