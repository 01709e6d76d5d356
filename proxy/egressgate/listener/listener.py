"""Accepting connections, and keeping time for all of them with one timer."""

import asyncio
import errno
import logging
import socket
import ssl
from contextlib import suppress
from functools import cached_property
from time import monotonic

from egressgate.gate.refusal import Refusal
from egressgate.gate.service import Service
from egressgate.listener.connection import Connection
from egressgate.net.dial import Dialer
from egressgate.net.pipes import Pipes
from egressgate.net.poller import READ
from egressgate.net.sockets import Socket, accept, tune
from egressgate.net.tls import origin_context

logger = logging.getLogger(__name__)

_ACCEPTS_A_TURN = 32
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)
_RETRY_SECONDS = 0.1
_COMPLAIN_SECONDS = 60


class Listener:
    def __init__(self, sock: socket.socket, service: Service, dialer: Dialer) -> None:
        """Start serving a listening socket."""
        self.gate = service.gate
        self.idle_timeout = service.settings.idle_timeout
        self.dialer = dialer
        self.poller = dialer.poller
        self.pipes = Pipes()
        self.loop = asyncio.get_running_loop()
        self.connections: set[Connection] = set()
        self.is_draining = False
        self._sock = sock
        self._family = sock.family
        self._roots = service.roots
        self._complained_at = -_COMPLAIN_SECONDS - 1.0
        tune(sock)
        self._watch()
        self._tick()

    @cached_property
    def origin_tls(self) -> ssl.SSLContext:
        return origin_context(self._roots)

    def stop_accepting(self) -> None:
        self.is_draining = True
        self.poller.forget(self._sock.fileno())
        self._sock.close()

    def _watch(self) -> None:
        if not self.is_draining:
            self.poller.watch(self._sock.fileno(), READ, self._accept)

    def _accept(self, _: int) -> None:
        for _ in range(_ACCEPTS_A_TURN):
            try:
                sock, peer = accept(self._sock, self._family)
            except OSError as error:
                if error.errno in _OUT_OF_RESOURCES:
                    self._wait_for_resources(error)
                return
            client = self.gate.clients.get(peer)
            if refusal := self.gate.admit(client):
                _turn_away(sock, refusal)
            else:
                self.connections.add(Connection(self, sock, client))

    def _wait_for_resources(self, error: OSError) -> None:
        """New connections wait in the kernel's queue, and the open ones go on."""
        self.poller.unwatch(self._sock.fileno())
        self.loop.call_later(_RETRY_SECONDS, self._watch)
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
