"""What our caller gave us, which the command should get just as it was."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Inheritance(NamedTuple):
    variables: dict[str, str]
    files: dict[int, os.stat_result]
    """Those behind its open descriptors."""
    blocked: set[int]
    ignores_children: bool

    def let_go(self) -> None:
        """So that a pipe ends, or a lock is freed, when the command closes it. We need stderr."""
        nothing = os.open(os.devnull, os.O_RDWR)
        for fd in self.files.keys() - {2}:
            os.dup2(nothing, fd)


def set_aside() -> Inheritance:
    """Note it, and undo the parts that we could not work with. Call this before opening a file."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # or the log would take a closed stream's number; exec closes it again
    os.close(fd)
    sys.stderr = sys.stderr or open(2, "w", closefd=False)  # noqa: SIM115

    files = {}
    for entry in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if os.get_inheritable(int(entry.name)):
                files[int(entry.name)] = entry.stat()
    # Python adds or changes LC_CTYPE in its own copy.
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    given = dict(entry.partition("=")[::2] for entry in reversed(entries))
    return Inheritance(
        {name: given[name] for name in os.environ if name and name in given},
        files,
        set(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
        signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN,
    )
