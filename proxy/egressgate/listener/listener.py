"""Accepting connections, and keeping time for all of them with one timer."""

import asyncio
import errno
import logging
import socket
import ssl
from contextlib import suppress
from functools import cached_property, partial
from time import monotonic
from typing import NamedTuple

from egressgate.addon.handover import Handover
from egressgate.gate.refusal import Refusal
from egressgate.gate.service import Service
from egressgate.listener.arrival import Arrival, Locate
from egressgate.listener.connection import Connection
from egressgate.listener.origins import Newest
from egressgate.net.pipes import Pipes
from egressgate.net.poller import READ
from egressgate.net.sockets import Socket, accept, tune
from egressgate.net.tls_session import origin_context

logger = logging.getLogger(__name__)

_ACCEPTS_A_TURN = 32
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_RETRY_SECONDS = 0.1
_COMPLAIN_SECONDS = 60


class Entrance(NamedTuple):
    """A listening socket. With `locate`, its clients were redirected, and know of no proxy."""

    sock: socket.socket
    locate: Locate | None = None
    peer: str | None = None
    """The address that all its clients are taken to have."""


class Listener:
    def __init__(self, entrances: list[Entrance], service: Service, hand_over: Handover) -> None:
        """Start serving."""
        self.gate = service.gate
        self.idle_timeout = service.settings.idle_timeout
        self.dialer = service.dialer
        self.upstream = service.dialer.upstream
        self.poller = service.dialer.poller
        self.hand_over = hand_over
        self.pipes = Pipes()
        self.loop = asyncio.get_running_loop()
        self.connections: set[Connection] = set()
        self.newest = Newest()
        self.is_draining = False
        self._entrances = entrances
        self._roots = service.roots
        self._complained_at = -_COMPLAIN_SECONDS - 1.0
        for entrance in entrances:
            tune(entrance.sock)
            self._watch(entrance)
        self._tick()

    @cached_property
    def origin_tls(self) -> ssl.SSLContext:
        return origin_context(self._roots)

    def stop_accepting(self) -> None:
        self.is_draining = True
        for sock, *_ in self._entrances:
            self.poller.unwatch(sock.fileno())  # other processes may hold it too
            sock.close()

    def _watch(self, entrance: Entrance) -> None:
        if not self.is_draining:
            accept_some = partial(self._accept, entrance, entrance.sock.family)
            self.poller.watch(entrance.sock.fileno(), READ, accept_some)

    def _accept(self, entrance: Entrance, family: int, _: int) -> None:
        server, locate, fixed_peer = entrance
        for _ in range(_ACCEPTS_A_TURN):
            try:
                sock, peer = accept(server, family)
            except OSError as error:
                if error.errno in _OUT_OF_RESOURCES:
                    self._wait_for_resources(entrance, error)
                return
            client = self.gate.clients.get(fixed_peer or peer)
            destination = locate(sock) if locate else None
            if locate and destination is None:
                sock.close()
            elif refusal := self.gate.admit(client):
                _turn_away(sock, refusal)
            else:
                self.connections.add(connection := Connection(self, sock, client))
                if destination is not None:
                    connection.guarded(Arrival(connection, destination).start)

    def _wait_for_resources(self, entrance: Entrance, error: OSError) -> None:
        """New connections wait in the kernel's queue, and the open ones go on."""
        self.poller.unwatch(entrance.sock.fileno())
        self.loop.call_later(_RETRY_SECONDS, self._watch, entrance)
        if monotonic() - self._complained_at > _COMPLAIN_SECONDS:
            self._complained_at = monotonic()
            logger.error("Cannot accept connections until some close: %s.", error.strerror)

    def _tick(self) -> None:
        self.loop.call_later(min(1, self.idle_timeout / 4), self._tick)
        now = monotonic()
        for connection in list(self.connections):
            connection.tick(now)
        self.pipes.trim()


def _turn_away(sock: Socket, refusal: Refusal) -> None:
    """Answer without waiting for the request, since waiting would take a descriptor."""
    with suppress(OSError):
        sock.send(refusal.to_bytes())
        sock.recv(65536)  # closing with a request unread would reset the client
    sock.close()
