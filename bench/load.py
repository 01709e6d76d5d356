"""Clients that repeat one piece of work until time is up, each waiting for its last answer.

They finish what they have begun, so every unit of work is checked, and the log's count is exact.
wrk can do neither that nor give each connection its own host, and it costs about as much once a
script checks its answers.
"""

import itertools
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from time import monotonic

from bench import loop
from bench.lab import Subject
from bench.loop import Task
from bench.nginx import BULK_SIZE
from bench.origin import HTTP_PORT
from bench.process import PATIENCE
from bench.stream import Stream

REQUESTS_FOR_EACH_HOST = 100

type Exchange = Callable[[Stream, str], Task[None]]


class Load:
    def __init__(self, subject: Subject, seconds: float, pause: float = 0) -> None:
        """A client waits for `pause` after each answer."""
        self.client = subject.client
        self._keeps_alive = subject.proxy.keeps_alive
        self._allowed = itertools.cycle(subject.hosts.allowed)
        self._refused = itertools.cycle(subject.hosts.refused)
        self._pause = pause
        self._held: list[tuple[Stream, str]] = []
        self.connections = ExitStack()
        self.begin(seconds)

    def begin(self, seconds: float) -> None:
        self.latencies: list[float] = []
        self._seconds, self._deadline = seconds, monotonic() + seconds

    def run(self, clients: Iterable[Task[None]]) -> None:
        loop.run(clients, self._seconds + PATIENCE)

    @property
    def goes_on(self) -> bool:
        return monotonic() < self._deadline

    def tunnels(self) -> Task[None]:
        return self.reconnecting(self.client.open_tunnel)

    def refused_connects(self) -> Task[None]:
        return self.reconnecting(self.client.refused_connect, refused=True)

    def requests(self) -> Task[None]:
        return self.kept_alive(self.client.get)

    def refused_requests(self) -> Task[None]:
        return self.kept_alive(self.client.refused_get, refused=True)

    def http_down(self) -> Task[None]:
        return self.kept_alive(self.client.download)

    def http_down_without_nginx(self) -> Task[None]:
        return self.kept_alive(lambda to, host: self.client.download(to, f"{host}:{HTTP_PORT}"))

    def http_up(self) -> Task[None]:
        return self.kept_alive(self.client.upload)

    def tunnel_down(self) -> Task[None]:
        return self.in_one_tunnel(0, BULK_SIZE)

    def tunnel_up(self) -> Task[None]:
        return self.in_one_tunnel(BULK_SIZE, 1)

    def reconnecting(self, exchange: Exchange, *, refused: bool = False) -> Task[None]:
        """Each exchange has a new connection, and the next host."""
        hosts = self._refused if refused else self._allowed
        while True:  # at least once, however late it starts
            began = monotonic()
            with self.client.dial() as stream:
                yield from exchange(stream, next(hosts))
                self.latencies.append(monotonic() - began)
            if self._pause:
                yield self._pause
            if not self.goes_on:
                return

    def kept_alive(self, exchange: Exchange, *, refused: bool = False) -> Task[None]:
        """One connection, which now and then moves on to the next host."""
        if not self._keeps_alive:
            yield from self.reconnecting(exchange, refused=refused)
            return
        with self.client.dial() as stream:
            for host in self._refused if refused else self._allowed:
                for _ in range(REQUESTS_FOR_EACH_HOST):
                    if (began := monotonic()) >= self._deadline:
                        return
                    yield from exchange(stream, host)
                    self.latencies.append(monotonic() - began)
                    if self._pause:
                        yield self._pause

    def in_one_tunnel(self, up: int, down: int) -> Task[None]:
        return self.held(lambda tunnel, _: self.client.relay(tunnel, up, down))

    def held(self, exchange: Exchange) -> Task[None]:
        """One tunnel. It waits in `connections` for the next `begin`, so no handshake is timed."""
        if self._held:
            stream, host = self._held.pop()
        else:
            stream, host = self.connections.enter_context(self.client.dial()), next(self._allowed)
            yield from self.client.open_tunnel(stream, host)
        while (began := monotonic()) < self._deadline:
            yield from exchange(stream, host)
            self.latencies.append(monotonic() - began)
            if self._pause:
                yield self._pause
        self._held.append((stream, host))
