"""`serve`, and `run` with the same settings.

The command under `run` only waits. The load joins its network, and so meets the proxy where any
command would, while all the CPU time that is counted is egressgate's own.
"""

import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dnslib import DNSRecord  # type: ignore[import-untyped]

from bench.client import Tally
from bench.hosts import Hosts
from bench.isolation import in_network_of
from bench.ledger import Ledger
from bench.opened.proxies import Inspecting
from bench.origin import TUNNEL_PORT
from bench.process import PATIENCE, Process
from bench.proxies import as_flags

_WAITER = """
trap 'exit 0' TERM
echo "ready ${https_proxy#*//} $(sed -n 's/^nameserver //p' /etc/resolv.conf)"
sleep 86400 & wait
"""


class Serve(Inspecting):
    name = "serve"


class Run(Inspecting):
    """Reached by the proxy variables."""

    name = "run"

    @contextmanager
    def reach(self, process: Process, hosts: Hosts) -> Iterator[tuple[str, int]]:
        process.wait_until_ready(lambda: "ready " in process.output)
        proxy, name_server = process.output.partition("ready ")[2].split()[:2]
        with in_network_of(process.pid):
            yield self._address(proxy, name_server, hosts.allowed[0])

    def _address(self, proxy: str, name_server: str, host: str) -> tuple[str, int]:
        address, _, port = proxy.partition(":")
        return address, int(port)

    def _set_up(self, entries: Iterable[str]) -> list[str | Path]:
        return ["run", *as_flags(self._options(entries)), "--", "sh", "-c", _WAITER]


class Transparent(Run):
    """Reached by a client that knows of no proxy. It looks up one name, since any address does."""

    name = "transparent"

    def finish(self, process: Process, asked: Tally, ledger: Ledger | None = None) -> None:
        asked["allow", "dns"] += 1
        super().finish(process, asked, ledger)

    def _address(self, proxy: str, name_server: str, host: str) -> tuple[str, int]:
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.settimeout(PATIENCE)
            sock.sendto(DNSRecord.question(host).pack(), (name_server, 53))
            return str(DNSRecord.parse(sock.recv(4096)).a.rdata), TUNNEL_PORT
