"""A CONNECT, from the dial until the gate has seen its first bytes. Nothing passes before that."""

from typing import TYPE_CHECKING

from egressgate.gate.permit import Permit
from egressgate.listener.decline import decline
from egressgate.listener.handshake import Handshake
from egressgate.listener.job import Job
from egressgate.listener.relay import Relay
from egressgate.net.sockets import Socket
from egressgate.net.stream import Stream
from egressgate.wire.opening import ESTABLISHED, HELLO_SECONDS, Opening
from egressgate.wire.request import Inside, Request

if TYPE_CHECKING:
    from egressgate.listener.connection import Connection


class Tunnel(Job):
    __slots__ = ("_carries_tcp", "_opening", "_request")

    def __init__(self, connection: Connection, permit: Permit, request: Request) -> None:
        super().__init__(connection, permit, "CONNECT")
        self._request = request
        self._carries_tcp = connection.gate.carries_tcp(permit)
        self._opening = Opening(may_be_anything=self._carries_tcp)

    @property
    def has_answered(self) -> bool:
        return self.origin is not None

    def connected(self, sock: Socket, address: str) -> None:
        connection = self.connection
        self.origin = Stream(sock, address, connection, self._read_origin)
        if self._request.kind == "connect":
            connection.stream.write(ESTABLISHED)
        connection.stream.on_readable = self._read_client
        connection.stream.resume()
        if not self._carries_tcp:
            connection.set_deadline(HELLO_SECONDS)
        if early := connection.take_unread():
            self._feed(early)

    def fail(self, error: str) -> None:
        decline(self.connection, self._request, self.connection.gate.fail(self.permit, error))

    def deadline_passed(self) -> None:
        self._opening.time_out()
        self._open()

    def _read_client(self, client: Stream) -> None:
        if data := client.read():
            self._feed(data)
        elif data is not None:
            self._ended()

    def _read_origin(self, origin: Stream) -> None:
        if data := origin.read():
            self._opening.origin_spoke()
            self._open(data)
        elif data is not None:
            self._ended()

    def _feed(self, data: bytes) -> None:
        self._opening.feed(data)
        if self._opening.protocol:
            self._open()

    def _ended(self) -> None:
        if self._opening.data or self._carries_tcp:
            self._opening.cut_short()
            self._open()
        else:
            self.connection.end_with(b"")

    def _open(self, from_origin: bytes = b"") -> None:
        connection, opening, permit = self.connection, self._opening, self.permit
        assert self.origin
        connection.clear_deadline()
        data = bytes(opening.data)
        if opening.protocol == "http":
            connection.enter(permit, self.origin)
            connection.serve_inside(Inside(permit.host, permit.port), data)
        elif not connection.gate.check_opening(permit, opening):
            connection.end_with(b"")
        elif connection.gate.inspector and connection.gate.opens_tls(permit):
            connection.enter(permit, self.origin)
            Handshake(connection, permit.host, connection.serve_opened).start(data)
        else:
            Relay(connection, permit, self.origin).start(data, from_origin)
