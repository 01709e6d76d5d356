"""What tokens and metrics cost, how workers scale, and what many environments take."""

import time
from dataclasses import replace
from functools import partial

from bench import loop
from bench.errors import WrongAnswer
from bench.fleet import proxies
from bench.fleet.proxies import GUEST, Fleet, Plain
from bench.lab import Subject
from bench.load import Load
from bench.loop import Task
from bench.process import PATIENCE
from bench.works import WORKS, Effort, Sample, Target, Traffic, Work, rate, start

_POLL = 0.02
_FEW = Plain, Fleet
_MANY = *_FEW, proxies.Thousand, proxies.TenThousand
WORKERS = proxies.OneWorker, proxies.TwoWorkers, proxies.FourWorkers


def _wall_rate(traffic: Traffic, subject: Subject, effort: Effort) -> Sample:
    sample = rate(traffic, subject, effort)
    assert sample.wall_rate
    return replace(sample, value=sample.wall_rate)


def _memory(subject: Subject, _: Effort) -> Sample:
    return Sample(subject.process.resident_bytes() / 2**20)


def _idle_cpu(subject: Subject, effort: Effort) -> Sample:
    """Watching the files is all that it does."""
    before, began = subject.process.cpu_seconds(), time.monotonic()
    time.sleep(2 * effort.seconds)
    return Sample(100 * (subject.process.cpu_seconds() - before) / (time.monotonic() - began))


def _change(subject: Subject, _: Effort) -> Sample:
    """From replacing one environment's file to the first request that its new entry allows."""
    proxy, client = subject.proxy, subject.client
    assert isinstance(proxy, Fleet)

    def change() -> Task[None]:
        if (yield from client.is_allowed(GUEST)):
            raise WrongAnswer(f"{GUEST} was allowed before it was listed")
        proxy.write_environment(0, subject.hosts.entries[0], GUEST)
        while not (yield from client.is_allowed(GUEST)):
            yield _POLL

    began = time.monotonic()
    loop.run([change()], PATIENCE)
    return Sample(time.monotonic() - began)


RATES = [
    replace(WORKS[name], target=Target(0.9), among=among)
    for name, among in (
        ("tunnels", _MANY),
        ("requests", _MANY),
        ("refused-requests", _FEW),
        ("tunnel-down", _FEW),
    )
]
SCALING = [
    Work(f"wall-{name}", WORKS[name].title, "per s", None, partial(_wall_rate, x), among=WORKERS)
    for name, x in (("tunnels", Load.tunnels), ("requests", Load.requests))
]
UPKEEP = [
    Work("start", "start to first answer", "s", None, start, False, _MANY),
    Work("memory", "resident memory", "MiB", None, _memory, False, _MANY),
    Work("idle", "CPU when idle", "% of a core", None, _idle_cpu, False, _MANY),
    Work("change", "time for one change to apply", "s", None, _change, False, _MANY[1:]),
]
