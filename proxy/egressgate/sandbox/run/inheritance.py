"""What our caller gave us, which the command should get just as it was."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Inheritance(NamedTuple):
    variables: dict[str, str]
    files: list[os.stat_result]
    """Those behind its open descriptors."""
    blocked: set[int]
    ignores_children: bool


def set_aside() -> Inheritance:
    """Note it, and undo the parts that we could not work with. Call this before opening a file."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # or the log would take a closed stream's number; exec closes it again
    os.close(fd)
    sys.stderr = sys.stderr or open(2, "w", closefd=False)  # noqa: SIM115

    files = []
    for entry in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if os.get_inheritable(int(entry.name)):
                files.append(entry.stat())
    # Python adds LC_CTYPE to its own copy.
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    names = {entry.partition("=")[0] for entry in entries}
    return Inheritance(
        {name: value for name, value in os.environ.items() if name and name in names},
        files,
        set(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
        signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN,
    )


def let_go_of_streams() -> None:
    """So that a pipe's other end sees it close when the command closes it."""
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
