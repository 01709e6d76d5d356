"""Process 1 of the sandbox: it starts the command, passes signals to it, and reports on it.

It sends each wait status of the command. Each message from the front is a signal's number, and how
many stops the front had heard of by then.
"""

import errno
import os
import select
import shutil
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import NoReturn

from egressgate.files.problems import printable
from egressgate.sandbox.run import kernel, mounts, privileges
from egressgate.sandbox.run.covers import RENEW_SECONDS, Covers
from egressgate.sandbox.run.inheritance import Inheritance

PASSED_ON = frozenset(signal.valid_signals()) - {
    *(signal.SIGKILL, signal.SIGSTOP),  # cannot be caught
    *(signal.SIGCHLD, signal.SIGPIPE),  # would be about us
}


@dataclass
class Command:
    arguments: list[str]
    variables: dict[str, str]
    system_call_filter: kernel.Bpf
    inheritance: Inheritance
    covers: Covers


def prepare() -> None:
    """Our command line may hold a password, and `pkill egressgate` should find only the front."""
    mounts.mount_proc()
    kernel.rename_process(b"init")


def supervise(command: Command, front: socket.socket, waker: int) -> None:
    """`PASSED_ON` stay blocked here. A write to `waker` continues the front if it has stopped."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    children = kernel.Signals([signal.SIGCHLD])
    while signal.sigtimedwait(PASSED_ON, 0):
        pass  # these came too early to reach the command, so the front's copies have to
    if (child := os.fork()) == 0:
        _become(command)
    command.inheritance.let_go()
    stops = 0
    for ready in _events([front.fileno(), children.fd], command.covers):
        if children.fd not in ready:
            if not (message := front.recv(2)):
                os._exit(1)
            number, stops_seen = message
            if number != signal.SIGCONT or stops_seen == stops:  # or it has stopped again since
                _pass_on(number, child)
            continue
        children.read()
        while (found := os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED))[0]:
            if found[0] == child:
                front.send(found[1].to_bytes(4))
                if os.WIFCONTINUED(found[1]):
                    with suppress(BlockingIOError):
                        os.write(waker, b"\0")
                elif os.WIFSTOPPED(found[1]):
                    stops = (stops + 1) % 256
                else:
                    os._exit(0)


def _events(sources: list[int], covers: Covers) -> Iterator[list[int]]:
    """The sources that can be read, for ever. Meanwhile the covers are kept up.

    Linux flags the table of mounts when one goes, as when a new file takes a covered one's name.
    """
    table, due = os.open("/proc/self/mountinfo", os.O_RDONLY), 0.0
    while True:
        ready, _, changed = select.select(sources, [], [table], max(0, due - monotonic()))
        if changed or monotonic() >= due:
            covers.renew()
            due = monotonic() + RENEW_SECONDS
        if ready:
            yield ready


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
        if command.inheritance.ignores_children:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
            signal.signal(number, signal.SIG_DFL)
        privileges.give_up(command.system_call_filter)
        signal.pthread_sigmask(signal.SIG_SETMASK, command.inheritance.blocked)
        status = 126
        _execute(command.arguments, command.variables)
    except (OSError, ValueError) as error:
        status = 127 if isinstance(error, FileNotFoundError | ValueError) else status
        cause = error.strerror if isinstance(error, OSError) else "No such command"
        print(f"egressgate: cannot run {printable(name)}: {cause}", file=sys.stderr, flush=True)
    finally:
        os._exit(status)


def _execute(arguments: list[str], variables: dict[str, str]) -> NoReturn:
    """As in a shell, a script needs no `#!` line."""
    try:
        os.execvpe(arguments[0], arguments, variables)
    except OSError as error:
        # A folder on the PATH that is closed to us would make a missing command seem forbidden.
        if "/" not in arguments[0] and not shutil.which(arguments[0], os.F_OK):
            raise OSError(errno.ENOENT, "No such command") from None
        if error.errno != errno.ENOEXEC or not (script := shutil.which(arguments[0])):
            raise
    os.execve("/bin/sh", ["sh", script, *arguments[1:]], variables)
