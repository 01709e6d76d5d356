"""Connecting to the first of several addresses that answers (happy eyeballs, RFC 8305)."""

import asyncio
import errno
import socket
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Protocol

from egressgate.net.poller import BROKEN, WRITE, Poller
from egressgate.net.sockets import Socket, new_socket
from egressgate.rules.host import Host
from egressgate.rules.upstream import Upstream

DIAL_SECONDS = 10
STAGGER_SECONDS = 0.25
_MAX_AT_ONCE = 3  # bounds the descriptors that one dial holds
_TICK_SECONDS = 0.05

type Connected = Callable[[Socket, str], None]
type Failed = Callable[[int | str], None]  # takes an errno, or the name of a failure


class Cancellable(Protocol):
    def cancel(self) -> None: ...


class Dialer:
    """Keeps time for all dials with one timer, which runs only while there are any."""

    upstream: Upstream | None = None

    def __init__(self, poller: Poller) -> None:
        self.poller = poller
        self.pending: set[Dial] = set()
        self._timer: asyncio.TimerHandle | None = None

    def dial(
        self,
        addresses: tuple[str, ...],
        port: int,
        connected: Connected,
        failed: Failed,
        through_to: Host | None,
    ) -> Cancellable:
        """Start dialling. One of the callbacks is called later, unless the dial is cancelled.

        The connected socket is still in the poller: watch it anew, or unwatch it. If there is an
        upstream proxy, `through_to` is the host to ask it for a tunnel to.
        """
        dial = Dial(self, addresses, port, connected, failed)
        self.pending.add(dial)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)
        return dial

    def _tick(self) -> None:
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(_TICK_SECONDS, self._tick) if self.pending else None
        now = monotonic()
        for dial in list(self.pending):
            if dial in self.pending:
                dial.tick(now)


class Dial:
    __slots__ = (
        "_attempts",
        "_connected",
        "_dialer",
        "_error",
        "_failed",
        "_next_at",
        "_port",
        "_started",
        "_untried",
    )

    def __init__(
        self,
        dialer: Dialer,
        addresses: tuple[str, ...],
        port: int,
        connected: Connected,
        failed: Failed,
    ) -> None:
        self._dialer = dialer
        self._untried = addresses
        self._port = port
        self._connected = connected
        self._failed = failed
        self._attempts: list[Socket] = []
        self._error = errno.EHOSTUNREACH
        self._started = monotonic()
        self._next_at = self._started + STAGGER_SECONDS
        self._try_next()

    def cancel(self) -> None:
        self._dialer.pending.discard(self)
        while self._attempts:
            self._drop(self._attempts[0])

    def tick(self, now: float) -> None:
        if now - self._started >= DIAL_SECONDS:
            self._fail(errno.ETIMEDOUT)
        elif not self._attempts:
            self._fail(self._error)
        elif self._untried and now >= self._next_at:
            self._next_at = now + STAGGER_SECONDS
            if len(self._attempts) == _MAX_AT_ONCE:
                self._drop(self._attempts[1])  # the first keeps its chance on a slow link
            self._try_next()

    def _try_next(self) -> None:
        while self._untried:
            address, self._untried = self._untried[0], self._untried[1:]
            try:
                sock = new_socket(address)
            except OSError as error:
                self._error = error.errno or self._error
                continue
            result = sock.connect_ex((address, self._port))
            if result in (0, errno.EINPROGRESS):
                self._attempts.append(sock)
                self._dialer.poller.watch(sock.fileno(), WRITE, partial(self._ready, sock, address))
                return
            self._error = result
            sock.close()

    def _ready(self, sock: Socket, address: str, events: int) -> None:
        if sock not in self._attempts:
            return
        if events & BROKEN and (error := sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)):
            self._error = error
            self._drop(sock)
            self._try_next()
            if not self._attempts:
                self._fail(error)
            return
        self._attempts.remove(sock)
        self.cancel()
        self._connected(sock, address)

    def _drop(self, sock: Socket) -> None:
        self._attempts.remove(sock)
        self._dialer.poller.forget(sock.fileno())
        sock.close()

    def _fail(self, error: int) -> None:
        self.cancel()
        self._failed(error)
