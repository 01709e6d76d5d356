"""The kinds of work, how each is measured, and its target. To add a kind, add it to `WORKS`.

Before anything is timed, the proxy has looked up every host and done the same work for a moment.

The main figure is work for each second of the proxy's CPU time, user and system. On loopback the
kernel delivers a packet on its sender's time, so that includes the delivery of what the proxy
sends. A proxy that is not kept busy handles fewer events at each wake-up, and looks costlier than
it is: `busy` shows how much of its core it used.
"""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice

from bench import loop, nginx
from bench.background import in_background
from bench.client import Client
from bench.hosts import Hosts
from bench.lab import Lab, Subject
from bench.load import Load
from bench.loop import Task
from bench.process import PATIENCE, comes_true
from bench.proxies import Proxy

CLIENTS = 32
BULK_CLIENTS = 4
WARM_UP_SECONDS = 0.25
SETTLE_SECONDS = 0.02  # for the proxy to see the last connections close, and log them
PROBE_PAUSE = 0.001


@dataclass(frozen=True)
class Effort:
    seconds: float
    idle_tunnels: int = 0
    transfer_mib: int = 0


@dataclass(frozen=True)
class Sample:
    """One trial. `value` is in the unit of its work."""

    value: float
    wall_rate: float | None = None
    busy: float | None = None
    p50_ms: float | None = None
    p99_ms: float | None = None
    direct_p99_ms: float | None = None


@dataclass(frozen=True)
class Target:
    bound: float
    is_ceiling: bool = False
    is_ratio: bool = True  # to the baseline; otherwise the bound is in the unit of the work


@dataclass(frozen=True)
class Unstarted:
    """A measure that runs the program itself."""

    measure: Callable[[Lab, Proxy, Hosts], Sample]


@dataclass(frozen=True)
class Work:
    name: str
    title: str
    unit: str
    target: Target | None
    measure: Callable[[Subject, Effort], Sample] | Unstarted
    repeats: bool = True  # what is slow to measure and does not vary takes just one round
    among: tuple[type[Proxy], ...] = ()  # only these do it
    hosts: Hosts | None = None  # in place of the suite's


type Traffic = Callable[[Load], Task[None]]


def rate(
    traffic: Traffic, subject: Subject, effort: Effort, clients: int = CLIENTS, worth: float = 1
) -> Sample:
    """`worth` is what one exchange counts for."""
    _visit_every_host(subject)
    load = Load(subject, min(WARM_UP_SECONDS, effort.seconds))
    with load.connections:
        load.run(traffic(load) for _ in range(clients))
        cpu_before, began = _settled_cpu(subject), time.monotonic()
        load.begin(effort.seconds)
        load.run(traffic(load) for _ in range(clients))
        wall, latencies = time.monotonic() - began, load.latencies
        cpu, done = _settled_cpu(subject) - cpu_before, len(latencies) * worth
    return Sample(done / cpu, done / wall, cpu / wall, *_percentiles_ms(latencies))


def _added_latency(subject: Subject, effort: Effort) -> Sample:
    """The p99 of one client's small requests beside four transfers, less its p99 alone.

    The transfers are one each way through a tunnel, and one each way in plain HTTP, as fast as the
    proxy will carry them. A second client asks nginx directly meanwhile: its p99 is the delay that
    is not the proxy's.
    """

    def probe(seconds: float, *others: Traffic) -> tuple[float, float, float]:
        light, direct = (Load(x, seconds, PROBE_PAUSE) for x in (subject, no_proxy))
        heavy = Load(subject, seconds)

        def transfer() -> None:
            with heavy.connections:
                heavy.run(traffic(heavy) for traffic in others)

        with in_background(transfer, subject.client):
            light.run([light.requests(), direct.requests()])
        return *_percentiles_ms(light.latencies), _percentiles_ms(direct.latencies)[1]

    no_proxy = replace(subject, client=Client(("127.0.0.1", nginx.PORT)))
    transfers = Load.tunnel_down, Load.tunnel_up, Load.http_down_without_nginx, Load.http_up
    _visit_every_host(subject)
    _, alone, _ = probe(effort.seconds / 2)
    p50, p99, direct_p99 = probe(effort.seconds, *transfers)
    return Sample(p99 - alone, p50_ms=p50, p99_ms=p99, direct_p99_ms=direct_p99)


def idle_memory(subject: Subject, effort: Effort) -> Sample:
    """Growth in resident memory for each tunnel that has carried one exchange.

    The kernel's memory for sockets, pipes and threads is not counted. Afterwards each tunnel has to
    carry another, to show that it was still open.
    """
    client, process = subject.client, subject.process
    _visit_every_host(subject)
    before, descriptors = process.resident_bytes(), process.descriptors()
    with ExitStack() as stack:
        tunnels = []

        def open_one(host: str) -> Task[None]:
            tunnels.append((stream := stack.enter_context(client.dial()), host))
            yield from client.open_tunnel(stream, host)

        _share_out(map(open_one, islice(cycle(subject.hosts.allowed), effort.idle_tunnels)))
        grown = process.resident_bytes() - before
        _share_out(client.prove_open(tunnel, host) for tunnel, host in tunnels)
    # While it closes thousands of connections, mitmproxy can miss the signal to stop.
    # Once it has closed them and answers again, it has caught up.
    comes_true(lambda: process.descriptors() <= descriptors + CLIENTS)
    _visit_every_host(subject)
    return Sample(grown / effort.idle_tunnels / 1024)


def start(subject: Subject, _: Effort) -> Sample:
    """From starting the program to the end of the reply to an allowed request."""
    return Sample(subject.seconds_to_first_answer)


def _visit_every_host(subject: Subject) -> None:
    def visit(host: str) -> Task[None]:
        with subject.client.dial() as stream:
            yield from subject.client.open_tunnel(stream, host)

    _share_out(map(visit, subject.hosts.allowed))


def _share_out(tasks: Iterator[Task[None]]) -> None:
    def take_turns() -> Task[None]:
        for task in tasks:
            yield from task

    loop.run((take_turns() for _ in range(CLIENTS)), 2 * PATIENCE)


def _settled_cpu(subject: Subject) -> float:
    time.sleep(SETTLE_SECONDS)
    return subject.process.cpu_seconds()


def _percentiles_ms(seconds: list[float]) -> tuple[float, float]:
    """p50 and p99, by nearest rank."""
    ordered = sorted(seconds)
    p50, p99 = (1000 * ordered[math.ceil(share * len(ordered)) - 1] for share in (0.5, 0.99))
    return p50, p99


def small(name: str, title: str, traffic: Traffic, ratio: float | None = 2) -> Work:
    return Work(name, title, "per CPU-s", Target(ratio) if ratio else None, partial(rate, traffic))


def bulk(name: str, title: str, traffic: Traffic, ratio: float | None = 2) -> Work:
    measure = partial(rate, traffic, clients=BULK_CLIENTS, worth=nginx.BULK_SIZE / 2**20)
    return Work(name, title, "MiB per CPU-s", Target(ratio) if ratio else None, measure)


WORKS = {
    work.name: work
    for work in (
        small("tunnels", "new tunnels", Load.tunnels, 1.2),
        small("refused-connects", "refused CONNECTs, new connections", Load.refused_connects),
        small("refused-requests", "refused requests, kept alive", Load.refused_requests),
        small("requests", "1 KiB requests, kept alive", Load.requests),
        bulk("tunnel-down", "tunnel bytes, down", Load.tunnel_down),
        bulk("tunnel-up", "tunnel bytes, up", Load.tunnel_up),
        bulk("http-down", "plain HTTP bytes, down", Load.http_down),
        bulk("http-up", "plain HTTP bytes, up", Load.http_up),
        Work("latency", "p99 added by four transfers", "ms", Target(1, True), _added_latency),
        Work(
            "idle",
            "memory for each idle tunnel",
            "KiB",
            Target(0.5, True),
            idle_memory,
            repeats=False,
        ),
        Work("start", "start to first answer", "s", Target(1.5, True, is_ratio=False), start),
    )
}
GROUPS = {
    "refusals": ("refused-connects", "refused-requests"),
    "bytes": ("tunnel-down", "tunnel-up", "http-down", "http-up"),
}
