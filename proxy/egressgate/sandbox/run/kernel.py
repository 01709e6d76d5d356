"""The system calls that Python lacks. Each raises `OSError`."""

import ctypes
import os
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path

MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC = 1, 2, 4, 8
MS_BIND, MS_REC, MS_PRIVATE = 1 << 12, 1 << 14, 1 << 18
PR_SET_DUMPABLE, PR_SET_NAME, PR_SET_SECCOMP = 4, 15, 22
PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS = 24, 38

_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE = 442, -100, 0x8000  # the same on every architecture
_libc = ctypes.CDLL(None, use_errno=True)


def mount(
    source: Path | str, target: Path | str, flags: int, kind: str = "", options: str = ""
) -> None:
    paths = map(os.fsencode, (source, target, kind))
    _check(_libc.mount(*paths, ctypes.c_ulong(flags), options.encode()), target)


def make_read_only(target: Path | str) -> None:
    """A mount and all below it. Linux 5.12 added this call."""
    change = struct.pack("4Q", MS_RDONLY, 0, 0, 0)
    number, base, flags, size = map(
        ctypes.c_long, (_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, len(change))
    )
    _check(_libc.syscall(number, base, os.fsencode(target), flags, change, size), target)


def prctl(option: int, *values: int) -> None:
    _check(_libc.prctl(option, *map(ctypes.c_ulong, (*values, 0, 0, 0, 0)[:4])), "prctl")


class Signals:
    """Blocked signals, to be read as they arrive."""

    def __init__(self, numbers: Iterable[int]) -> None:
        mask = sum(1 << number - 1 for number in numbers).to_bytes(128, "little")
        self.fd: int = _libc.signalfd(-1, mask, os.O_CLOEXEC | os.O_NONBLOCK)
        _check(self.fd, "signalfd")

    def read(self) -> list[tuple[int, int]]:
        """Each one's number and `si_code`."""
        try:
            return list(struct.iter_unpack("I4xi116x", os.read(self.fd, 64 * 128)))
        except BlockingIOError:  # SIGCONT takes back a waiting stop signal
            return []


def rename_process(name: bytes) -> None:
    """Replace both its name and its command line."""
    prctl(PR_SET_NAME, ctypes.addressof(text := ctypes.create_string_buffer(name)))
    start, end = map(int, Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[45:47])
    ctypes.memset(start, 0, end - start)
    ctypes.memmove(start, text, min(len(name), end - start - 1))


class Bpf:
    """A classic BPF program. A text among its steps is a label. A jump to None falls through."""

    LOAD_WORD, LOAD_HALF, LOAD_BYTE, AND, IF_EQUAL, RETURN = 0x20, 0x28, 0x30, 0x54, 0x15, 0x06

    def __init__(self, *steps: str | Sequence[int | str | None]) -> None:
        labels: dict[object, int] = {}
        code: list[Sequence[int | str | None]] = []
        for step in steps:
            if isinstance(step, str):
                labels[step] = len(code)
            else:
                code.append((*step, None, None)[:4])
        packed = b"".join(
            struct.pack("HBBI", operation, *(labels[x] - at if x else 0 for x in jumps), value)
            for at, (operation, value, *jumps) in enumerate(code, 1)
        )
        self._code = ctypes.create_string_buffer(packed)
        self.header = ctypes.create_string_buffer(
            struct.pack("HP", len(code), ctypes.addressof(self._code)), struct.calcsize("HP")
        )
        """A `struct sock_fprog`, which is valid for as long as this object lives."""


def _check(result: int, subject: Path | str) -> None:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), str(subject))
