"""The reader, the id ledger and the counts, each against a plain way to get the same answer."""

import random
from collections import Counter
from datetime import timedelta
from itertools import batched, pairwise

import pytest

from egressgate.audit import ids, traffic
from egressgate.audit.rows import make_rows
from egressgate.audit.timeline import MAX_STEPS, Timeline
from egressgate.log.reader import Damage, LogParser
from tests.audit.logs import FORMAT_1, START, Log, at


@pytest.fixture(params=range(20))
def pick(request):
    return random.Random(request.param)


def parse(pieces):
    damage = Damage()
    parser = LogParser("log", damage)
    return [x for piece in pieces for x in parser.feed(piece)] + parser.finish(), damage


def test_any_split_of_the_bytes_gives_the_same_records(pick):
    lines = FORMAT_1.read_bytes().splitlines(keepends=True)
    before = [b""] * 8 + [b"\n", b"web | ", b"other\n", b'{"a":1}\n', b'{"v":1,"ts\n', b'{"v":1,']
    data = b"".join(pick.choice(before) + line for line in lines) + lines[1][: pick.randrange(60)]
    whole = parse([data])
    assert whole[0] == parse(lines)[0]
    assert len(whole[0]) == len(lines)
    assert whole[1].bad_lines == data.count(b'"ts\n') + data.count(b'{"v":1,{')
    for number in 1, 10, 100, len(data):
        cuts = [0, *sorted(pick.sample(range(len(data)), number)), len(data)]
        assert parse(data[a:b] for a, b in pairwise(cuts)) == whole


def test_the_ledger_finds_every_gap_and_repeat(pick):
    copies = pick.choice([[1], [1] * 20 + [0, 2], [0, 1, 2]])
    prefixes = "a", "a-1", "ab", "%s"
    given = [(x, n) for n in range(5, 130) for x in prefixes for _ in range(pick.choice(copies))]
    batches = list(batched((f"{x}-{n}" for x, n in given), pick.randint(1, 90), strict=False))
    pick.shuffle(batches)
    ledger = ids.IdLedger()
    for batch in batches:
        ledger.add(list(batch))
    numbers = [{n for x, n in given if x == prefix} for prefix in prefixes]
    assert ledger.missing == sum(max(x) - min(x) + 1 - len(x) for x in numbers)
    assert ledger.repeated == len(given) - len(set(given))


def test_endless_gaps_are_counted_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(ids, "MAX_RUNS", 10)
    ledger = ids.IdLedger()
    ledger.add([f"a-{n}" for n in range(1, 1000, 2)])
    assert ledger.missing == 499
    assert len(list(ledger.gaps())) < 10
    ledger.add([f"a-{n}" for n in range(2, 1000, 2)])
    assert (ledger.missing, ledger.repeated) == (0, 0)


def test_the_counts_are_those_of_the_log(pick, monkeypatch):
    monkeypatch.setattr(traffic, "MAX_OPEN", pick.choice([4, 1000]))
    log = Log()
    for second in range(0, 3000, 10):
        host = f"{pick.choice('abc')}.example.com"
        fields = {"second": second, "parent": pick.choice([None, None, "5be01c7a-1"])}
        sizes = {"up": pick.randrange(1, 99), "lasts": pick.randrange(900)}
        if write := pick.choice([log.allow, log.report, None]):
            write(host, **fields, **sizes)
        else:
            log.deny(host, **fields)
    log.records.sort(key=lambda x: x["ts"])
    since, until = pick.randrange(1000), pick.randrange(2000, 4000)

    expected = Counter()
    for x in log.records:
        if not at(since) <= x["ts"] < at(until):
            continue
        if x["event"] == "close":
            expected[x["host"], "bytes_up"] += 0 if x["parent"] else x["bytes_up"]
        elif x["decision"] == "deny" and x["enforced"]:
            expected[x["host"], "denied"] += 1
        elif not x["parent"]:
            expected[x["host"], "allowed" if x["enforced"] else "would_deny"] += 1

    timeline = Timeline(lambda _: True)
    counted = traffic.Traffic(*(START + timedelta(seconds=x) for x in (since, until)), timeline.add)
    for batch in batched(parse([bytes(log)])[0], pick.randint(1, 50), strict=False):
        counted.add(list(batch))
    rows, results = make_rows(counted.tallies, "host"), ("allowed", "denied", "would_deny")
    found = {(row.name, x): getattr(row, x) for row in rows for x in (*results, "bytes_up")}
    assert Counter(found) == expected
    assert len(timeline.steps()) <= MAX_STEPS
    drawn = sum((counts for _, counts in timeline.steps()), Counter())
    assert drawn == Counter({x: sum(getattr(row, x) for row in rows) for x in results})
