"""A connected socket that never blocks.

Its user pulls with `read` when told to, and pushes with `write`. A `write` that returns False has
kept the rest: write no more until `on_drained` is called. That is all the buffering there is.
No method raises for a network error: `is_broken` is set, and the stream acts as if it had ended.
"""

import os
import socket
import struct
from collections.abc import Callable
from select import POLLERR
from typing import Protocol

from egressgate.net.pipes import Pipe, Pipes
from egressgate.net.poller import BROKEN, READ, WRITE, Poller
from egressgate.net.sockets import Socket

READ_BYTES = 64 * 1024
SHORT_READ_BYTES = 16 * 1024  # the least that a read may ask for: one TLS record
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Owner(Protocol):
    is_active: bool
    """Set at each event. The owner clears it to tell when it has gone idle."""
    poller: Poller
    pipes: Pipes

    def stream_was_reset(self, stream: Stream) -> None:
        """The peer reset a stream while it was paused. What it had sent can still be read."""

    def crashed(self) -> None:
        """A callback raised the exception that is being handled."""


def ignore(_: Stream) -> None:
    pass


class Stream:
    __slots__ = (
        "_backlog",
        "_fd",
        "_pipe",
        "_piped",
        "_sock",
        "_wanted",
        "_watched",
        "address",
        "has_ended",
        "is_broken",
        "on_drained",
        "on_readable",
        "owner",
    )
    can_splice = True
    is_ragged = False
    """Whether TLS ended with no goodbye, as anyone on the path can make it (RFC 9112, 9.8)."""

    def __init__(
        self,
        sock: Socket,
        address: str,
        owner: Owner,
        on_readable: Callable[[Stream], object],
    ) -> None:
        self.address = address
        self.on_readable = on_readable
        self.on_drained: Callable[[Stream], None] = ignore
        self.has_ended = False
        self.is_broken = False
        self._sock = sock
        self._fd = sock.fileno()
        self.owner = owner
        self._backlog = b""
        self._pipe: Pipe | None = None
        self._piped = 0
        self._wanted = self._watched = READ
        owner.poller.watch(self._fd, READ, self._ready)

    @property
    def is_drained(self) -> bool:
        return not self._wanted & WRITE

    def read(self, size: int = READ_BYTES) -> bytes | None:
        """Some bytes; b"" at the end, which also pauses; None if there are none yet."""
        try:
            if data := self._sock.recv(size):
                return data
        except BlockingIOError:
            return None
        except OSError:
            self.is_broken = True
        return self._end()

    def write(self, data: bytes) -> bool:
        """Whether all of it has left. Even an error is reported later, through `on_drained`."""
        if not self._wanted & WRITE:
            try:
                if (sent := self._sock.send(data)) == len(data):
                    return True
                data = data[sent:]
            except BlockingIOError:
                pass
            except OSError:
                self.is_broken = True
        self._backlog += data
        self._want(WRITE)
        return False

    def splice_to(self, sink: Stream, limit: int) -> int | None:
        """Move bytes to a drained sink inside the kernel. How many; None if `read` should."""
        pipes = self.owner.pipes
        if not (self.can_splice and sink.can_splice and (pipe := pipes.borrow())):
            return None
        try:
            size = min(limit, pipes.next_move())
            count = os.splice(self._fd, pipe[1], size, flags=os.SPLICE_F_NONBLOCK)
        except OSError as error:
            self.is_broken |= not isinstance(error, BlockingIOError)
            count = 0
        if not count:
            pipes.give_back(pipe)
            return None
        sink._pipe, sink._piped = pipe, count
        if not sink._flush():
            sink._want(WRITE)
        return count

    def pause(self) -> None:
        self._wanted &= ~READ  # the poller is told only if the socket does become readable

    def resume(self) -> None:
        self._want(READ)

    def call_when_writable(self) -> None:
        """Act as if a write had been kept, so that `on_drained` is called in a later turn."""
        self._want(WRITE)

    def detach(self) -> tuple[Socket, bytes]:
        """Give up the socket, which is still in the poller, and what has yet to be sent on it."""
        self._let_go()
        return self._sock, self._backlog

    def shut(self) -> None:
        """Tell the peer that nothing more will be written. The stream must be drained."""
        try:
            self._sock.shutdown(socket.SHUT_WR)
        except OSError:
            pass  # the peer is gone, as the next read will show

    def close(self, *, reset: bool = False) -> None:
        """With `reset`, the peer sees an error rather than a clean end."""
        if self._fd < 0:
            return
        self.owner.poller.forget(self._fd)
        if self._pipe:
            self.owner.pipes.destroy(self._pipe)
            self._pipe = None
        if reset:
            try:
                self._sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            except OSError:
                pass  # macOS refuses this on a socket that is already reset
        self._sock.close()
        self._let_go()

    def _let_go(self) -> None:
        self._wanted, self._watched = 0, READ | WRITE  # so that nothing is watched anew
        self.on_readable = self.on_drained = ignore
        self._fd = -1
        del self.owner  # a cycle would keep the owner's buffers until the collector comes

    def _end(self) -> bytes:
        self.has_ended = True
        self._wanted &= ~READ
        return b""

    def _want(self, event: int) -> None:
        self._wanted |= event
        if not self._watched & event:
            self._watch()

    def _watch(self) -> None:
        self._watched = self._wanted
        self.owner.poller.watch(self._fd, self._wanted, self._ready)

    def _ready(self, events: int) -> None:
        if self._fd < 0:
            return
        owner = self.owner
        owner.is_active = True
        try:
            if events == READ and self._wanted & READ:
                self.on_readable(self)
            else:
                self._handle(events)
        except Exception:
            owner.crashed()
            self.close(reset=True)

    def _handle(self, events: int) -> None:
        is_wanted = False
        if self._wanted & WRITE and events & (WRITE | BROKEN):
            is_wanted = True
            if self._flush() or self.is_broken:
                self._backlog = b""
                self._wanted &= ~WRITE
                self.on_drained(self)
        if self._wanted & READ and events & (READ | BROKEN):
            is_wanted = True
            self.on_readable(self)
        if self._fd < 0:
            return
        if events & BROKEN and not (is_wanted or self._wanted):
            self._watched = 0
            self.owner.poller.unwatch(self._fd)  # epoll would report this for ever
            if events & POLLERR:
                self.owner.stream_was_reset(self)
        elif events & self._watched & ~self._wanted:
            self._watch()

    def _flush(self) -> bool:
        """Whether everything that was kept has now left."""
        try:
            if pipe := self._pipe:
                self._piped -= os.splice(pipe[0], self._fd, self._piped, flags=os.SPLICE_F_NONBLOCK)
                if self._piped:
                    return False
                self._pipe = None
                self.owner.pipes.give_back(pipe)
            if self._backlog:
                self._backlog = self._backlog[self._sock.send(self._backlog) :]
        except BlockingIOError:
            return False
        except OSError:
            self.is_broken = True
            return False
        return not self._backlog
