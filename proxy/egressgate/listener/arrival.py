"""A connection that was redirected here. Its first bytes say which host it is for."""

import socket
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from egressgate.listener.job import Step
from egressgate.net.sockets import Socket
from egressgate.net.stream import Stream
from egressgate.rules.address import parse_address
from egressgate.rules.host import Host
from egressgate.wire.opening import HELLO_SECONDS, Opening
from egressgate.wire.request import Inside, Request

if TYPE_CHECKING:
    from egressgate.listener.connection import Connection

_SO_ORIGINAL_DST = 80  # linux/netfilter_ipv4.h, and the same for IPv6


class Destination(NamedTuple):
    """Where the client thought that it was going. It is judged like any name, and never trusted."""

    host: Host | None = None
    port: int | None = None


type Locate = Callable[[Socket], Destination | None]
"""None closes the connection."""


def before_redirection(sock: Socket) -> Destination:
    """Ask Linux's connection tracking. It knows nothing of a client that came straight here."""
    here, own_port, *_ = sock.getsockname()
    own = parse_address(here.partition("%")[0])
    level, start, size = (
        (socket.IPPROTO_IP, 4, 4) if own.version == 4 else (socket.IPPROTO_IPV6, 8, 16)
    )
    try:
        found = sock.getsockopt(level, _SO_ORIGINAL_DST, 28)
    except OSError:
        return Destination()
    address, (port,) = type(own)(found[start : start + size]), struct.unpack_from("!H", found, 2)
    return (
        Destination()
        if (address, port) == (own, own_port)
        else Destination(Host(str(address)), port)
    )


class Arrival(Step):
    __slots__ = ("_opening",)

    def __init__(self, connection: Connection, destination: Destination) -> None:
        self.connection = connection
        connection.destination = destination
        self._opening = Opening()

    def start(self) -> None:
        connection = self.connection
        host, port = connection.destination
        if host and port:
            request = Request("CONNECT", host, port, False, kind="tcp")
            if connection.gate.carries_tcp(request):  # its origin may speak first
                connection.ask(request, b"")
                return
        connection.job = self
        connection.set_deadline(HELLO_SECONDS)
        connection.stream.on_readable = self._read

    def deadline_passed(self) -> None:
        self._opening.time_out()
        self._route()

    def _read(self, stream: Stream) -> None:
        if data := stream.read():
            self._opening.feed(data)
        elif data is None:
            return
        elif self._opening.data or self.connection.destination.host:
            self._opening.cut_short()
        else:
            self.connection.close()  # a health check
        if self._opening.protocol:
            self._route()

    def _route(self) -> None:
        connection, opening = self.connection, self._opening
        host, port = connection.destination
        connection.job = None
        if opening.protocol == "http":
            connection.serve_inside(Inside(None, port), bytes(opening.data))
        elif opening.protocol == "tls" and (name := opening.server_name or host):
            request = Request("CONNECT", name, port or 443, False, kind="tls")
            connection.ask(request, bytes(opening.data))
        else:
            detail = "the TLS hello has no name" if opening.protocol == "tls" else opening.detail
            connection.gate.witness(connection.client, "tcp", host, port, detail)
            connection.end_with(b"")
