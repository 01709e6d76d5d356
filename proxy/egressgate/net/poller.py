"""Readiness of bare sockets, inside an asyncio loop. Level-triggered; a call may be spurious."""

import asyncio
import select
import sys
from collections.abc import Callable

READ, WRITE = select.POLLIN, select.POLLOUT
BROKEN = select.POLLERR | select.POLLHUP

type Handler = Callable[[int], None]


class Poller:
    """The portable kind, on the loop's own readers and writers."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    def watch(self, fd: int, events: int, handler: Handler) -> None:
        """Replace whatever was asked for this descriptor."""
        self.unwatch(fd)
        if events & READ:
            self._loop.add_reader(fd, handler, READ)
        if events & WRITE:
            # The loop does not say whether the socket has failed, so the handler has to look.
            self._loop.add_writer(fd, handler, WRITE | select.POLLERR)

    def defer(self, step: Callable[[], None]) -> None:
        """Take this step after the turn's other handlers."""
        self._loop.call_soon(step)

    def unwatch(self, fd: int) -> None:
        self._loop.remove_reader(fd)
        self._loop.remove_writer(fd)

    def forget(self, fd: int) -> None:
        """A cheaper `unwatch`, for just before the descriptor is closed."""
        self.unwatch(fd)


if sys.platform == "linux":

    class Epoller(Poller):
        """One epoll set that the loop watches. A socket costs one system call, not five."""

        def __init__(self) -> None:
            super().__init__()
            self._epoll = select.epoll()
            self._handlers: dict[int, Handler] = {}
            self._deferred: list[Callable[[], None]] | None = None
            self._loop.add_reader(self._epoll.fileno(), self._dispatch)

        def watch(self, fd: int, events: int, handler: Handler) -> None:
            if fd in self._handlers:
                self._epoll.modify(fd, events)
            else:
                self._epoll.register(fd, events)
            self._handlers[fd] = handler

        def defer(self, step: Callable[[], None]) -> None:
            if self._deferred is None:
                super().defer(step)
            else:
                self._deferred.append(step)

        def unwatch(self, fd: int) -> None:
            if self._handlers.pop(fd, None):
                self._epoll.unregister(fd)

        def forget(self, fd: int) -> None:
            self._handlers.pop(fd, None)  # closing takes it out of the set

        def _dispatch(self) -> None:
            # Find all handlers first: one may close a descriptor whose number the next reuses.
            handlers = self._handlers
            deferred = self._deferred = []
            try:
                for handler, events in [(handlers[fd], x) for fd, x in self._epoll.poll(0, 256)]:
                    handler(events)
            finally:
                self._deferred = None
                for step in deferred:
                    step()


def make_poller() -> Poller:
    if sys.platform == "linux":
        return Epoller()
    return Poller()
