"""Generators on epoll. The load shares one core with the origins, and asyncio would starve them.

A task yields what it waits for: a socket and its events, or a number of seconds.
"""

import heapq
import itertools
import math
import select
import socket
import ssl
from collections.abc import Generator, Iterable
from time import monotonic

from bench.errors import WrongAnswer

type Readiness = tuple[socket.socket, int]
type Task[T] = Generator[Readiness | float, None, T]


class Loop:
    def __init__(self) -> None:
        self._epoll = select.epoll()
        self._waiting: dict[int, tuple[Task[object], Readiness]] = {}
        self._sleeping: list[tuple[float, int, Task[object]]] = []
        self._order = itertools.count()
        self._unfinished = 0

    def spawn(self, task: Task[object]) -> None:
        self._unfinished += 1
        self._file(task, None, next(task, None))

    def run(self, limit: float = math.inf) -> None:
        """Until all tasks have ended. The first error in one of them ends the run."""
        deadline, waiting, sleeping = monotonic() + limit, self._waiting, self._sleeping
        with self._epoll:
            while self._unfinished:
                if (now := monotonic()) > deadline:
                    raise WrongAnswer(f"{self._unfinished} clients still wait after {limit:g} s")
                pause = max(0, min(1, sleeping[0][0] - now)) if sleeping else 1
                for fd, _ in self._epoll.poll(pause, 256):
                    task, old = waiting[fd]
                    if (new := next(task, None)) is not old:
                        self._file(task, old, new)
                while sleeping and sleeping[0][0] <= now:
                    task = heapq.heappop(sleeping)[2]
                    self._file(task, None, next(task, None))

    def _file(
        self, task: Task[object], old: Readiness | None, new: Readiness | float | None
    ) -> None:
        if old and old[0].fileno() >= 0:  # closing a socket takes it out of epoll
            self._epoll.unregister(old[0])
        if new is None:
            self._unfinished -= 1
        elif isinstance(new, tuple):
            self._epoll.register(*new)
            self._waiting[new[0].fileno()] = task, new
        else:
            heapq.heappush(self._sleeping, (monotonic() + new, next(self._order), task))


def run(tasks: Iterable[Task[object]], limit: float) -> None:
    """Run clients. A connection that fails under one is the proxy's fault."""
    loop = Loop()
    try:
        for task in tasks:
            loop.spawn(task)
        loop.run(limit)
    except (ConnectionError, EOFError, ssl.SSLError) as error:
        raise WrongAnswer(f"a connection broke: {error}") from error
