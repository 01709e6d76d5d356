"""What stands around a proxy: a private network, two cores, the origins and the DNS server.

The proxy has one core to itself. This process, which makes the load, shares the other with the
origins. Every trial starts its proxy afresh. Files go under `TMPDIR`, and are removed.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from bench import loop, nginx
from bench.certificates import Certificates
from bench.client import Client
from bench.hosts import Hosts
from bench.isolation import isolate
from bench.origin import HTTP_PORT
from bench.process import PATIENCE, Process, is_bound
from bench.proxies import Proxy


@dataclass(frozen=True)
class Subject:
    """A running proxy, and the client that keeps count of what it was asked."""

    proxy: Proxy
    process: Process
    client: Client
    hosts: Hosts
    seconds_to_first_answer: float


@dataclass(frozen=True)
class Lab:
    directory: Path
    cores: list[int]

    @contextmanager
    def start(self, proxy: Proxy, hosts: Hosts) -> Iterator[Subject]:
        command = proxy.command(hosts.entries)
        cores = self.cores if proxy.uses_every_core else self.cores[-1:]
        proxy.log.unlink(missing_ok=True)
        began = monotonic()
        with (
            Process(proxy.name, command, cores, self.directory / "proxy.out") as process,
            proxy.reach(process, hosts) as address,
        ):
            seconds = monotonic() - began
            client = proxy.client(address, hosts)  # making its tokens is no part of the start
            began = monotonic()
            loop.run([client.first_request(hosts.allowed[0])], PATIENCE)
            yield Subject(proxy, process, client, hosts, seconds + monotonic() - began)


@contextmanager
def open_lab(*, origin_gives_way: bool = False) -> Iterator[Lab]:
    """An origin that gives way keeps bulk out of latencies, but starves on a busy machine."""
    isolate()
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) == 1:
        print("There is one core, so wall rates and latencies mean little.", file=sys.stderr)
    os.sched_setaffinity(0, {cores[0]})
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        os.environ["XDG_STATE_HOME"] = str(directory / "state")
        Certificates(directory).create()

        def start(name: str, command: list[str | Path]) -> Process:
            return stack.enter_context(Process(name, command, cores[:1], directory / f"{name}.out"))

        web = start("nginx", nginx.command(directory))
        dns = start("dns", [sys.executable, "-m", "bench.dns"])
        flags = ["--give-way"] if origin_gives_way else []
        origin = start("origin", [sys.executable, "-m", "bench.origin", *flags])
        web.wait_until_ready(lambda: is_bound("tcp", nginx.PORT))
        dns.wait_until_ready(lambda: is_bound("udp", 53))
        origin.wait_until_ready(lambda: is_bound("tcp", HTTP_PORT))
        yield Lab(directory, cores)
