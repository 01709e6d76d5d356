"""The soak's clients. They pause between requests, which bounds the size of the log."""

import itertools
import random
from collections import Counter
from collections.abc import Iterator

from bench.client import Client, Tally, connect_head, hello
from bench.errors import WrongAnswer
from bench.lab import Subject
from bench.load import Exchange, Load
from bench.loop import Task
from bench.nginx import BULK_SIZE
from bench.origin import ORDER
from bench.proxies import ADDRESS
from bench.stream import Stream

# What the proxy logs for a connection that is cut early depends on timing. So those come from an
# address of their own, and the count for all others stays exact.
ABORTING_ADDRESS = "127.0.0.2"

_CLIENTS_OF_EACH_KIND = 4
QUICK_PAUSE, BULK_PAUSE = 0.005, 0.1
UPLOAD_SIZE = 1 << 20
_SIP, _SIPS, _SIP_PAUSE = 16384, 20, 0.05


class Traffic:
    def __init__(self, subject: Subject, seconds: float) -> None:
        self._client = subject.client
        self._hosts = subject.hosts.allowed
        self._aborter = Client(ADDRESS, ABORTING_ADDRESS)
        self._quick = Load(subject, seconds, QUICK_PAUSE)
        self._bulk = Load(subject, seconds, BULK_PAUSE)
        self._random = random.Random(0)
        self._allows_for_each_abort = 1
        self._serial = itertools.count()
        self.done: Counter[str] = Counter()

    def clients(self) -> Iterator[Task[None]]:
        quick, bulk = self._quick, self._bulk
        for _ in range(_CLIENTS_OF_EACH_KIND):
            yield from (quick.tunnels(), quick.refused_connects())
            yield from (quick.requests(), quick.refused_requests())
            yield quick.reconnecting(self._client.get)
            yield quick.reconnecting(self._ask_for_a_new_name, refused=True)
            yield self._abort(self._aborter, self._begin, self._hosts)
        yield bulk.kept_alive(self._upload)
        yield bulk.in_one_tunnel(UPLOAD_SIZE, UPLOAD_SIZE)
        yield bulk.reconnecting(self._read_reply_slowly)
        yield bulk.reconnecting(self._read_tunnel_slowly)

    def close(self) -> None:
        self._bulk.connections.close()

    def check_aborted(self, logged: Tally) -> None:
        """Each one that was answered has its record, and no connection has too many allows."""
        allows = sum(count for (decision, _), count in logged.items() if decision == "allow")
        most = self.done["aborted connections"] * self._allows_for_each_abort
        if self._aborter.asked - logged or allows > most:
            raise WrongAnswer(
                f"the log has {dict(logged)} for {self.done['aborted connections']} aborted "
                f"connections, of which {dict(self._aborter.asked)} were answered"
            )

    def _ask_for_a_new_name(self, stream: Stream, host: str) -> Task[None]:
        """Whatever the proxy keeps for each name would grow."""
        return self._client.refused_get(stream, f"n{next(self._serial)}.{host}")

    def _upload(self, stream: Stream, host: str) -> Task[None]:
        yield from self._client.upload(stream, host, UPLOAD_SIZE)
        self.done["uploads"] += 1

    def _read_reply_slowly(self, stream: Stream, host: str) -> Task[None]:
        yield from self._client.begin_download(stream, host)
        yield from self._read_slowly(stream)

    def _read_tunnel_slowly(self, stream: Stream, host: str) -> Task[None]:
        yield from self._client.open_tunnel(stream, host)
        yield from stream.send(ORDER.pack(0, BULK_SIZE))
        yield from self._read_slowly(stream)

    def _read_slowly(self, stream: Stream) -> Task[None]:
        """Let every buffer on the way fill. Then all of the rest must still arrive."""
        for _ in range(_SIPS):
            yield _SIP_PAUSE
            yield from stream.skip(_SIP)
        yield from stream.skip(BULK_SIZE - _SIPS * _SIP)
        self.done["slow reads"] += 1

    def _abort(self, client: Client, begin: Exchange, hosts: tuple[str, ...]) -> Task[None]:
        """Leave at a random stage, at once or after a moment, by a close or a reset."""
        choose = self._random.choice
        while self._quick.goes_on or not self.done["aborted connections"]:
            with client.dial() as stream:
                yield from begin(stream, choose(hosts))
                if choose((True, False)):
                    yield QUICK_PAUSE
                if choose((True, False)):
                    stream.reset()
            self.done["aborted connections"] += 1
            yield 4 * QUICK_PAUSE

    def _begin(self, stream: Stream, host: str) -> Task[None]:
        choose = self._random.choice
        match choose(("no answer yet", "no hello yet", "in a tunnel", "in a download")):
            case "no answer yet":
                get, put = self._aborter.get_head(host), self._aborter.put_head(host, 9)
                whole = choose((connect_head(host), get, put + b"part"))
                yield from stream.send(choose((b"", whole[:30], whole)))
            case "no hello yet":
                yield from self._aborter.connect(stream, host)
                yield from stream.send(choose((b"", hello(host)[:100])))
            case "in a tunnel":
                yield from self._aborter.open_tunnel(stream, host)
                yield from stream.send(choose((ORDER.pack(0, BULK_SIZE), ORDER.pack(BULK_SIZE, 0))))
            case "in a download":
                yield from self._aborter.begin_download(stream, host)
