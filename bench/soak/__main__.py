"""Put a bounded, mixed load on `egressgate serve`, then check that it lost and leaked nothing.

Tunnels, refusals, plain requests, uploads, slow readers and aborted connections run together,
while the policy is reloaded and the log rotated. Every answer is checked. At the end the log has
ids without a gap, one close for each allow, and the counts that were sent; the proxy holds no more
descriptors than after its first answer; and its median resident memory in the last quarter of the
run is no more than in the second, within a margin. The first quarter is the warm-up. Bounded caches
fill during it, so a soak of less than three minutes needs a wider margin.

With --opened the proxy also opens TLS and holds a vault, and more clients work inside that TLS, in
HTTP/1.1 and HTTP/2. Each of their requests has its secret swapped in, and each reply is scrubbed.

Exit status: 0 passed, 1 failed, 2 could not run.
"""

import argparse
import statistics
import sys
import time
from dataclasses import replace

from bench import loop
from bench.arguments import amount
from bench.errors import WrongAnswer, exit_status
from bench.hosts import OPENED, Hosts
from bench.lab import open_lab
from bench.opened.proxies import Vault
from bench.process import PATIENCE, comes_true
from bench.proxies import Egressgate
from bench.soak.opened import OpenedTraffic
from bench.soak.traffic import ABORTING_ADDRESS, Traffic
from bench.soak.upkeep import Upkeep

SETTLE_SECONDS = 0.3  # for the connections of the first answer to close
CLOSE_SECONDS = 10


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.soak", description=__doc__)
    add = parser.add_argument
    add("--minutes", type=amount, default=10, metavar="M", help="default: 10")
    add("--margin", type=amount, default=2, metavar="MIB", help="for memory growth (default: 2)")
    add("--opened", action="store_true", help="add opened TLS, a vault and HTTP/2")
    return parser.parse_args()


def _show(name: str, figure: str | int) -> None:
    print(f"{name + ':':22}{figure:{',' if isinstance(figure, int) else ''}}", flush=True)


def _memory_growth_mib(resident: list[int]) -> float:
    mib, quarter = [x / 2**20 for x in resident], max(1, len(resident) // 4)
    warm, last = statistics.median(mib[quarter : 2 * quarter]), statistics.median(mib[-quarter:])
    _show("memory", f"{warm:.1f} MiB when warm, {last:.1f} at the end, {max(mib):.1f} at most")
    return last - warm


def main() -> None:
    arguments = _parse()
    seconds = arguments.minutes * 60
    hosts = Hosts.generate(1000, 100)
    hosts = replace(hosts, entries=hosts.entries + OPENED.entries)
    proxy_type = Vault if arguments.opened else Egressgate
    with open_lab() as lab, lab.start(proxy := proxy_type(lab.directory), hosts) as subject:
        process, asked = subject.process, subject.client.asked
        time.sleep(SETTLE_SECONDS)
        at_start = process.descriptors()
        traffic = (OpenedTraffic if arguments.opened else Traffic)(subject, seconds)
        upkeep = Upkeep(subject, proxy, seconds)
        loop.run([*traffic.clients(), *upkeep.tasks()], seconds + PATIENCE)
        traffic.close()
        comes_true(lambda: process.descriptors() <= at_start, CLOSE_SECONDS)
        at_end = process.descriptors()

        for (decision, kind), count in sorted(asked.items()):
            _show(f"{decision} {kind}", count)
        for name, count in sorted((traffic.done + upkeep.done).items()):
            _show(name, count)
        _show("descriptors", f"{at_start} at the start, {at_end} at the end")
        growth = _memory_growth_mib(upkeep.resident)

        proxy.finish(process, asked, upkeep.ledger)
        traffic.check_aborted(upkeep.ledger.by_client[ABORTING_ADDRESS])
        _show("log records", f"{upkeep.ledger.records:,}, none lost")
        if at_end > at_start:
            raise WrongAnswer(f"{at_end - at_start} descriptors stayed open")
        if growth > arguments.margin:
            raise WrongAnswer(f"memory grew by {growth:.1f} MiB after the warm-up")
    print("passed")


if __name__ == "__main__":
    sys.exit(exit_status(main))
