"""Kernel pipes for `splice`, which moves bytes between sockets without copying them (Linux).

A transfer borrows a pipe for one move, and keeps it only while its reader lags. When all are
taken, others copy instead, so slow readers can hold neither descriptors nor memory without bound.
"""

import fcntl
import os
import sys

PIPE_BYTES = 512 * 1024
# Large moves are the cheapest, but all else waits for them. Beside small messages, they shrink.
_SHORT_MOVE_BYTES = 48 * 1024
_SHORT_MOVES = 128
MAX_PIPES = 32 if sys.platform == "linux" else 0

type Pipe = tuple[int, int]


class Pipes:
    def __init__(self) -> None:
        self._free: list[Pipe] = []
        self._count = 0
        self._short_moves = 0

    def make_way(self) -> None:
        """A small message has come, so more are likely to."""
        self._short_moves = _SHORT_MOVES

    def next_move(self) -> int:
        """The most that it may carry."""
        if self._short_moves:
            self._short_moves -= 1
            return _SHORT_MOVE_BYTES
        return PIPE_BYTES

    def borrow(self) -> Pipe | None:
        if self._free:
            return self._free.pop()
        if self._count >= MAX_PIPES:
            return None
        try:
            pipe = os.pipe()
        except OSError:
            return None
        self._count += 1
        try:
            fcntl.fcntl(pipe[1], fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        except OSError:
            pass  # over the user's quota; the default size works too
        return pipe

    def give_back(self, pipe: Pipe) -> None:
        """The pipe must be empty."""
        self._free.append(pipe)

    def destroy(self, pipe: Pipe) -> None:
        os.close(pipe[0])
        os.close(pipe[1])
        self._count -= 1

    def trim(self) -> None:
        while self._free:
            self.destroy(self._free.pop())
