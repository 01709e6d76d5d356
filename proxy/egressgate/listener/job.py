"""What a connection is busy with."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from egressgate.gate.permit import Permit
from egressgate.gate.refusal import dial_error
from egressgate.net.dial import Cancellable
from egressgate.net.sockets import Socket
from egressgate.net.stream import Stream

if TYPE_CHECKING:
    from egressgate.listener.connection import Connection


class Step:
    """It ends by calling back into the connection, or when the connection calls `stop`."""

    __slots__ = ("connection",)
    connection: Connection

    @property
    def end_would_pass_for_whole(self) -> bool:
        """Whether the client would take a clean close for the end of a body."""
        return False

    def deadline_passed(self) -> None:
        self.connection.close("idle_timeout")

    def idled(self) -> None:
        self.connection.close("idle_timeout")

    def client_ended(self) -> None:
        """The client has shut its side, with nothing unread, while the step was not reading it."""

    def stop(self, error: str | None) -> None:
        pass


class Job(Step):
    """A step that holds a permit."""

    __slots__ = ("_dial", "method", "origin", "permit")

    def __init__(self, connection: Connection, permit: Permit, method: str) -> None:
        self.connection = connection
        self.permit = permit
        self.method = method
        self.origin: Stream | None = None
        self._dial: Cancellable | None = None

    @property
    def has_answered(self) -> bool:
        """Whether it is too late for a reply of our own."""
        return True

    def idled(self) -> None:
        if self.has_answered:
            super().idled()
        else:
            self.fail("connection_read_timeout")

    def connected(self, sock: Socket, address: str) -> None:
        raise NotImplementedError

    def dial(self, *, is_tunnel: bool) -> None:
        """An upstream proxy takes a plain request itself, and opens a tunnel for all else."""
        self.connection.make_room_for_origin()
        permit, dialer = self.permit, self.connection.listener.dialer
        self._dial = dialer.dial(
            permit.addresses,
            permit.port,
            self._connected,
            self._not_connected,
            permit.host if is_tunnel else None,
        )

    def later[*Args](self, step: Callable[[*Args], None], *args: *Args) -> None:
        """Take a step at the end of the turn, unless the job has ended by then.

        Doing all of a turn's parsing and then all of its sending keeps each in the CPU's caches.
        """
        self.connection.poller.defer(partial(self._take_step, step, args))

    def _take_step(self, step: Callable[..., None], args: tuple[object, ...]) -> None:
        if self.connection.job is self:
            self.connection.guarded(step, *args)

    def fail(self, error: str) -> None:
        """Answer in the origin's place, and close."""
        reply = self.connection.gate.fail(self.permit, error)
        self.connection.end_with(reply.to_bytes(self.method))

    def stop(self, error: str | None) -> None:
        """Let go of the origin, and hand the permit back."""
        if self._dial:
            self._dial.cancel()
            self._dial = None
        if self.origin:
            self.origin.close()
        self.connection.gate.close(self.permit, error)

    def _connected(self, sock: Socket, address: str) -> None:
        self._dial = None
        self.permit.address = address
        self.connection.guarded(self.connected, sock, address)

    def _not_connected(self, cause: int | str) -> None:
        self._dial = None
        self.connection.guarded(self.fail, dial_error(cause))
