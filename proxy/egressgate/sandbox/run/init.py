"""Process 1 of the sandbox: it starts the command, passes signals to it, and reports on it.

It gets a signal's number in each message from the front, and sends each wait status of the command.
"""

import os
import select
import signal
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

from egressgate.files.problems import printable
from egressgate.sandbox.run import kernel, mounts, privileges

PASSED_ON = frozenset(
    getattr(signal, f"SIG{name}")
    for name in "HUP INT QUIT TERM USR1 USR2 ALRM ABRT WINCH URG TSTP TTIN TTOU CONT".split()  # noqa: SIM905
)


@dataclass
class Command:
    arguments: list[str]
    variables: dict[str, str]
    system_call_filter: kernel.Bpf
    blocked: set[int]
    """The signals that our own caller had blocked."""


def prepare() -> None:
    """We keep our capabilities and cannot be inspected, so the command cannot read our memory."""
    kernel.prctl(kernel.PR_SET_DUMPABLE, 0)
    mounts.mount_proc()


def supervise(command: Command, front: socket.socket, waker: int) -> NoReturn:
    """`PASSED_ON` stay blocked here. A write to `waker` continues the front if it has stopped."""
    wakeups = wake_on({signal.SIGCHLD})
    if (child := os.fork()) == 0:
        _become(command)
    let_go_of_streams()
    while True:
        if wakeups not in select.select([front.fileno(), wakeups], [], [])[0]:
            if not (message := front.recv(1)):
                os._exit(1)
            _pass_on(message[0], child)
            continue
        os.read(wakeups, 4096)
        while (found := os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED))[0]:
            if found[0] == child:
                front.send(found[1].to_bytes(4))
                if os.WIFCONTINUED(found[1]):
                    with suppress(BlockingIOError):
                        os.write(waker, b"\0")
                elif not os.WIFSTOPPED(found[1]):
                    os._exit(0)


def wake_on(signals: set[signal.Signals] | frozenset[signal.Signals]) -> int:
    """A descriptor from which each of these signals can be read, as a byte."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in signals:
        signal.signal(number, lambda *_: None)
    return reader


def let_go_of_streams() -> None:
    """So that a pipe's other end sees it close when the command closes it."""
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)


def _pass_on(number: int, child: int) -> None:
    """A signal to the whole process group, such as the terminal's, has reached the command already.

    It shows by having reached us too: Linux goes through a group from its newest member.
    """
    was_for_the_group = signal.sigtimedwait([number], 0) is not None
    if not (was_for_the_group and os.getpgid(child) == os.getpgid(0)):
        os.kill(child, number)


def _become(command: Command) -> NoReturn:
    name, status = command.arguments[0], 2
    try:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
            signal.signal(number, signal.SIG_DFL)
        if callable(signal.getsignal(signal.SIGINT)):
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        privileges.give_up(command.system_call_filter)
        signal.pthread_sigmask(signal.SIG_SETMASK, command.blocked)
        status = 126
        os.execvpe(name, command.arguments, command.variables)
    except (OSError, ValueError) as error:
        status = 127 if isinstance(error, FileNotFoundError | ValueError) else status
        cause = error.strerror if isinstance(error, OSError) else "No such command"
        print(f"egressgate: cannot run {printable(name)}: {cause}", file=sys.stderr, flush=True)
    finally:
        os._exit(status)
