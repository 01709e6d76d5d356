"""`serve`, set up in the ways that a fleet runs it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import ClassVar

from prometheus_client.parser import text_string_to_metric_families

from bench.client import Client, Tally
from bench.errors import WrongAnswer
from bench.fleet.client import TOKEN_KEY, FleetClient
from bench.hosts import Hosts
from bench.ledger import Ledger
from bench.process import PATIENCE, Process, comes_true
from bench.proxies import HOST, Egressgate, environment

GUEST = "guest.example.com"  # the first environment's sandbox asks for it

_ADMIN_PORT = 9090
_SHARED_ENTRIES = 9


class Plain(Egressgate):
    name = "plain"


class Fleet(Egressgate):
    """Tokens and metrics. Each entry has an environment of its own, with nine more that all share.

    So a request is allowed only if its token picked the right one.
    """

    name = "tokens"

    def client(self, address: tuple[str, int], hosts: Hosts) -> Client:
        numbers = {entry.replace("*", "eu"): n for n, entry in enumerate(hosts.entries)}
        names = [f"team{numbers[host]}" for host in hosts.allowed]
        senders = zip(
            (*hosts.allowed, *hosts.refused, GUEST), (*names, *names, "team0"), strict=True
        )
        return FleetClient(address, dict(senders))

    def write_environment(self, number: int, *entries: str) -> None:
        shared = (f"shared{n}.example.com" for n in range(_SHARED_ENTRIES))
        text = environment(f"team{number}", (*entries, *shared))
        self._write(f"{self.name}/team{number}.yaml", [text])

    def finish(self, process: Process, asked: Tally, ledger: Ledger | None = None) -> None:
        """The metrics must count what the log does."""
        sent = Counter[str]()
        for (decision, _), count in asked.items():
            sent[decision] += count if decision in ("allow", "deny") else 0
        if (counted := _decisions()) != sent:
            raise WrongAnswer(f"the metrics have {dict(counted)}, but the load sent {dict(+sent)}")
        super().finish(process, asked, ledger)

    def _options(self, entries: Iterable[str]) -> dict[str, object]:
        for number, entry in enumerate(entries):
            self.write_environment(number, entry)
        key = self._write("token.key", [TOKEN_KEY])
        fleet = {"config": self.directory / self.name, "token_key": key}
        return super()._options(()) | fleet | {"admin": f"{HOST}:{_ADMIN_PORT}"}


class Thousand(Fleet):
    name = "1000-environments"
    hosts = Hosts.generate(1000, 1000)
    repeats = False


class TenThousand(Fleet):
    name = "10000-environments"
    hosts = Hosts.generate(10_000, 1000)
    repeats = False


class OneWorker(Egressgate):
    """It may use the load's core too, or two cores could show nothing."""

    name = "1-worker"
    uses_every_core = True
    workers: ClassVar[int] = 1

    @contextmanager
    def reach(self, process: Process, hosts: Hosts) -> Iterator[tuple[str, int]]:
        """The port is open before the workers have started, and their start must not be timed."""
        with super().reach(process, hosts) as address:
            if not comes_true(lambda: _ask_admin("/readyz") == "ready\n"):
                raise WrongAnswer("the workers did not get ready")
            yield address

    def _options(self, entries: Iterable[str]) -> dict[str, object]:
        more = {"workers": self.workers, "admin": f"{HOST}:{_ADMIN_PORT}"}
        return super()._options(entries) | more


class TwoWorkers(OneWorker):
    name, workers = "2-workers", 2


class FourWorkers(OneWorker):
    name, workers = "4-workers", 4


def _ask_admin(path: str) -> str:
    with closing(HTTPConnection(HOST, _ADMIN_PORT, timeout=PATIENCE)) as connection:
        connection.request("GET", path)
        return connection.getresponse().read().decode()


def _decisions() -> Counter[str]:
    counted = Counter[str]()
    for family in text_string_to_metric_families(_ask_admin("/metrics")):
        for sample in family.samples:
            if sample.name == "egressgate_decisions_total":
                counted[sample.labels["decision"]] += int(sample.value)
    return counted
