"""Bytes both ways, unread: a tunnel whose first bytes have passed, or an accepted upgrade."""

from typing import TYPE_CHECKING

from egressgate.gate.permit import Permit
from egressgate.listener.job import Job
from egressgate.listener.pump import Ending, Pump
from egressgate.net.stream import Stream
from egressgate.wire.head import UNTIL_CLOSE
from egressgate.wire.secrets.body import FilteredBody

if TYPE_CHECKING:
    from egressgate.listener.connection import Connection


class Relay(Job):
    """Each direction ends by itself, and passes its end on. The relay ends when both have."""

    __slots__ = ("_is_half_closed",)
    origin: Stream

    def __init__(self, connection: Connection, permit: Permit, origin: Stream) -> None:
        super().__init__(connection, permit, "CONNECT")
        self.origin = origin
        self._is_half_closed = False

    def start(self, up: bytes, down: bytes, body: FilteredBody | None = None) -> None:
        """`body` filters what comes down."""
        client, origin, permit = self.connection.stream, self.origin, self.permit
        self.connection.job = self
        Pump(client, origin, UNTIL_CLOSE, permit, self._up_ended, "up", None).start(b"", up)
        Pump(origin, client, UNTIL_CLOSE, permit, self._down_ended, "down", body).start(b"", down)

    # A peer that has reset takes nothing more, which ends the other direction too. That is not
    # logged as an error: it is how many TLS peers close.

    def _up_ended(self, ending: Ending) -> None:
        if self._is_half_closed or ending == "source_cut":
            self.connection.end_with(b"")
            return
        self._is_half_closed = True
        if ending == "sink_broken":
            self.connection.discard_input()  # what the origin had sent is still on its way down
        else:
            self.origin.shut()

    def _down_ended(self, ending: Ending) -> None:
        if self._is_half_closed or ending != "whole":
            self.connection.end_with(b"")
        else:
            self._is_half_closed = True
            self.connection.stream.shut()
