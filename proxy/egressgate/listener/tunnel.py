"""A CONNECT, from the dial until the gate has seen its first bytes. Nothing passes before that."""

from typing import TYPE_CHECKING

from egressgate.gate.permit import Permit
from egressgate.listener.job import Job
from egressgate.listener.relay import Relay
from egressgate.net.sockets import Socket
from egressgate.net.stream import Stream
from egressgate.wire.opening import HELLO_SECONDS, Opening

if TYPE_CHECKING:
    from egressgate.listener.connection import Connection

_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


class Tunnel(Job):
    __slots__ = ("_carries_tcp", "_opening")

    def __init__(self, connection: "Connection", permit: Permit) -> None:
        super().__init__(connection, permit, "CONNECT")
        self._carries_tcp = connection.gate.carries_tcp(permit)
        self._opening = Opening(may_be_anything=self._carries_tcp)

    @property
    def has_answered(self) -> bool:
        return self.origin is not None

    def connected(self, sock: Socket, address: str) -> None:
        connection = self.connection
        self.origin = Stream(sock, address, connection, self._read_origin)
        connection.stream.write(_ESTABLISHED)
        connection.stream.on_readable = self._read_client
        connection.stream.resume()
        if not self._carries_tcp:
            connection.set_deadline(HELLO_SECONDS)
        if early := connection.take_unread():
            self._feed(early)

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
        connection, opening = self.connection, self._opening
        assert self.origin
        connection.clear_deadline()
        if opening.protocol == "http":
            connection.serve_inside(self.permit, self.origin, bytes(opening.data))
        elif connection.gate.check_opening(self.permit, opening):
            Relay(connection, self.permit, self.origin).start(bytes(opening.data), from_origin)
        else:
            connection.end_with(b"")
