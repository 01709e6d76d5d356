"""The kinds of work in opened TLS. The targets are against stock mitmproxy."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bench import loop
from bench.lab import Subject
from bench.load import Load
from bench.loop import Task
from bench.opened.client import OpenedClient
from bench.opened.proxies import Inspecting, Mitmproxy, Vault
from bench.process import PATIENCE
from bench.works import Effort, Sample, Target, Unstarted, Work, bulk, idle_memory, small


def _transfer_memory(subject: Subject, effort: Effort) -> Sample:
    """The peak of resident memory over a download and an upload, less what it was before them.

    Each reader stalls at first, for as long as a trial lasts, and then reads all that it can.
    """
    client, process, host = subject.client, subject.process, subject.hosts.allowed[0]
    size = effort.transfer_mib << 20
    with client.dial() as stream:
        loop.run([client.open_tunnel(stream, host)], PATIENCE)
        process.forget_peak()
        before = process.peak_bytes()
        for transfer in client.download, client.upload:
            loop.run([transfer(stream, host, size, effort.seconds)], 5 * PATIENCE)
        return Sample((process.peak_bytes() - before) / 2**20)


def _requests(load: Load) -> Task[None]:
    return load.held(load.client.get)


def _down(load: Load) -> Task[None]:
    return load.held(load.client.download)


def _up(load: Load) -> Task[None]:
    return load.held(load.client.upload)


def _in_http2(work: Work) -> Work:
    assert not isinstance(work.measure, Unstarted)
    return replace(
        work,
        name=f"h2-{work.name}",
        title=f"HTTP/2: {work.title}",
        measure=partial(_with_http2_client, work.measure),
        target=work.target if work.target and not work.target.is_ratio else None,
        repeats=False,
        among=(Inspecting,) if work.among else (Inspecting, Mitmproxy),
    )


def _with_http2_client(
    measure: Callable[[Subject, Effort], Sample], subject: Subject, effort: Effort
) -> Sample:
    assert isinstance(subject.client, OpenedClient)
    return measure(replace(subject, client=subject.client.in_http2()), effort)


_REQUESTS = small("requests", "1 KiB requests, kept alive", _requests, 10)
_DOWN, _UP = bulk("down", "bytes, down", _down, 1), bulk("up", "bytes, up", _up, 1)
_TRANSFER = Work(
    "transfer",
    "memory for a large transfer each way",
    "MiB",
    Target(20, is_ceiling=True, is_ratio=False),
    _transfer_memory,
    repeats=False,
    among=(Inspecting, Vault),  # stock mitmproxy's memory has no bound
)
RATES = [
    _REQUESTS,
    small("connections", "new connections", Load.tunnels, 2),
    small("refusals", "refusals inside TLS, new connections", Load.refused_connects, None),
    _DOWN,
    _UP,
]
HTTP1 = [
    *RATES,
    Work("idle", "memory for each idle connection", "KiB", Target(1 / 3, True), idle_memory, False),
    _TRANSFER,
]
HTTP2 = [_in_http2(work) for work in (_REQUESTS, _DOWN, _UP, _TRANSFER)]
