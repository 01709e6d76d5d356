"""The soak's clients, with more that work inside opened TLS, in HTTP/1.1 and in HTTP/2."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from bench.hosts import OPENED
from bench.lab import Subject
from bench.load import Load
from bench.loop import Task
from bench.opened.client import OpenedClient
from bench.opened.proxies import Vault
from bench.proxies import ADDRESS
from bench.soak.traffic import ABORTING_ADDRESS, BULK_PAUSE, QUICK_PAUSE, UPLOAD_SIZE, Traffic
from bench.stream import Stream

_SLOW_SIZE, _STALL = 8 << 20, 1.0


class OpenedTraffic(Traffic):
    def __init__(self, subject: Subject, seconds: float) -> None:
        super().__init__(subject, seconds)
        assert isinstance(subject.proxy, Vault)
        client = subject.proxy.opened_client(ADDRESS)
        aborter = subject.proxy.opened_client(ADDRESS, ABORTING_ADDRESS)
        client.asked, aborter.asked = self._client.asked, self._aborter.asked
        self._allows_for_each_abort = 2  # the tunnel, and a request in it
        self._protocols = {
            "HTTP/1.1": (client, aborter),
            "HTTP/2": (client.in_http2(), aborter.in_http2()),
        }
        self._subject, self._seconds = replace(subject, hosts=OPENED), seconds

    def clients(self) -> Iterator[Task[None]]:
        yield from super().clients()
        for protocol, (client, aborter) in self._protocols.items():
            subject = replace(self._subject, client=client)
            quick, slow = (Load(subject, self._seconds, x) for x in (QUICK_PAUSE, BULK_PAUSE))
            self._bulk.connections.push(quick.connections)
            yield from (quick.held(client.get), slow.tunnels())
            yield slow.reconnecting(partial(self._refuse_a_new_name, client), refused=True)
            yield slow.reconnecting(partial(self._transfer, client, protocol))
            yield self._abort(aborter, partial(self._begin_opened, aborter), OPENED.allowed)

    def _refuse_a_new_name(self, client: OpenedClient, stream: Stream, host: str) -> Task[None]:
        """Each needs a certificate."""
        return client.refused_connect(stream, f"n{next(self._serial)}.{host}")

    def _transfer(
        self, client: OpenedClient, protocol: str, stream: Stream, host: str
    ) -> Task[None]:
        yield from client.enter(stream, host)
        yield from client.upload(stream, host, UPLOAD_SIZE)
        yield from client.download(stream, host, _SLOW_SIZE, _STALL)
        self.done[f"{protocol} transfers"] += 1

    def _begin_opened(self, client: OpenedClient, stream: Stream, host: str) -> Task[None]:
        yield BULK_PAUSE  # handshakes would otherwise take most of the proxy's core
        yield from client.enter(stream, host)
        match self._random.choice(("in the handshake", "no answer yet", "in a download")):
            case "no answer yet":
                yield from stream.send_head(client.put_head(host, UPLOAD_SIZE))
            case "in a download":
                yield from client.begin_download(stream, host)
