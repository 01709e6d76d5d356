"""Standing in for the command: our caller sees us stop, go on and end just as it does."""

import fcntl
import logging
import os
import select
import signal
import socket
from contextlib import suppress
from typing import NoReturn

from egressgate.sandbox.run import EXITED
from egressgate.sandbox.run.init import PASSED_ON
from egressgate.sandbox.run.kernel import Signals

logger = logging.getLogger(__name__)

_F_SETSIG = 10
_FROM_THE_KERNEL = 0x80
_FROM_A_PIPE = range(1, 7)  # `si_code`, from POLL_IN to POLL_HUP


def waking_pipe() -> tuple[int, int]:
    """A write to it, or closing it, sends us SIGCONT. No process inside could name us to `kill`."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    fcntl.fcntl(reader, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(reader, _F_SETSIG, signal.SIGCONT)
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_NONBLOCK | os.O_ASYNC)
    return reader, writer


def follow(init: socket.socket, warden: socket.socket, waker: int) -> int:
    """The command's last wait status. `PASSED_ON` have to be blocked."""
    signals = Signals(PASSED_ON)
    watched: list[socket.socket | int] = [init, warden, signals.fd, waker]
    stops = 0
    while True:
        ready = select.select(watched, [], [])[0]
        for number, code in signals.read():
            if _is_for_the_command(number, code):
                with suppress(OSError):
                    init.send(bytes([number, stops]))
        if waker in ready and not os.read(waker, 4096):
            watched.remove(waker)
        if warden in ready:
            watched.remove(warden)
            logger.error("egressgate: the proxy has died. The command's network stays shut.")
        if init in ready:
            status = _next_status(init)
            if os.WIFSTOPPED(status):
                stops = (stops + 1) % 256
                if not select.select([init], [], [], 0)[0]:  # or it is old news
                    _suffer(os.WSTOPSIG(status))
            elif not os.WIFCONTINUED(status):
                return status


def wait_for_uploads(warden: socket.socket) -> None:
    """Let the proxy send on what the command left with the kernel, unless we are told to stop."""
    signals = Signals((signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM))
    with suppress(OSError):
        warden.send(EXITED)
        select.select([warden.fileno(), signals.fd], [], [])


def _is_for_the_command(number: int, code: int) -> bool:
    """The terminal stops a whole group. Our copy could come after `fg`, and stop it again."""
    if number in (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
        return code != _FROM_THE_KERNEL
    return not (number == signal.SIGCONT and code in _FROM_A_PIPE)


class Terminal:
    """An interactive shell inside takes the terminal, and cannot name whom to give it back to."""

    def __init__(self) -> None:
        self._fd: int | None = None
        with suppress(OSError):
            self._fd = os.open("/dev/tty", os.O_RDWR)

    def take_back(self) -> None:
        """If the group that holds it has no one left."""
        if self._fd is None:
            return
        with suppress(OSError):
            try:
                os.killpg(os.tcgetpgrp(self._fd), 0)
            except ProcessLookupError:
                os.tcsetpgrp(self._fd, os.getpgrp())


def end_as(status: int) -> NoReturn:
    if os.WIFSIGNALED(status):
        _suffer(os.WTERMSIG(status))
        os._exit(128 + os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status))


def _next_status(init: socket.socket) -> int:
    """If init is gone without a word, it was killed, and the command with it."""
    try:
        message = init.recv(4)
    except ConnectionResetError:  # it left a message of ours unread; its own come next
        message = init.recv(4)
    return int.from_bytes(message) if message else signal.SIGKILL


def _suffer(number: int) -> None:
    with suppress(OSError):  # a few cannot be changed
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    blocked = signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
