"""What the command gives up just before it starts."""

import ctypes
import errno
import platform
import socket
import termios
from pathlib import Path

from egressgate.sandbox.run import kernel
from egressgate.sandbox.run.kernel import Bpf, prctl
from egressgate.settings import CannotRun

# For each machine: its audit architecture, and its numbers for ioctl and socket.
_MACHINES = {"x86_64": (0xC000003E, 16, 41), "aarch64": (0xC00000B7, 29, 198)}
_IO_URING_SETUP = 425
_X32 = 0x40000000
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24  # in `seccomp_data`
_FILTER_MODE = 2


def system_call_filter() -> Bpf:
    """Shut the two ways out that no namespace covers.

    One is typing into the terminal, for the user's shell to read. The other is a virtual machine's
    socket to its host, which io_uring could also open. 32-bit calls would get round the filter.
    """
    if platform.machine() not in _MACHINES:
        raise CannotRun(f"`run` works on {' and '.join(_MACHINES)}, not {platform.machine()}.")
    architecture, ioctl, new_socket = _MACHINES[platform.machine()]
    return Bpf(
        (Bpf.LOAD_WORD, _ARCHITECTURE),
        (Bpf.IF_EQUAL, architecture, None, "absent"),
        (Bpf.LOAD_WORD, _NUMBER),
        (Bpf.IF_EQUAL, ioctl, "ioctl"),
        (Bpf.IF_EQUAL, new_socket, "socket"),
        (Bpf.IF_EQUAL, _IO_URING_SETUP, "absent"),
        (Bpf.AND, _X32),
        (Bpf.IF_EQUAL, 0, "allow", "absent"),
        "ioctl",
        (Bpf.LOAD_WORD, _SECOND_ARGUMENT),
        (Bpf.IF_EQUAL, termios.TIOCSTI, "refuse"),
        (Bpf.IF_EQUAL, termios.TIOCLINUX, "refuse", "allow"),
        "socket",
        (Bpf.LOAD_WORD, _FIRST_ARGUMENT),
        (Bpf.IF_EQUAL, socket.AF_VSOCK, "refuse"),
        "allow",
        (Bpf.RETURN, _ALLOW),
        "refuse",
        (Bpf.RETURN, _FAIL | errno.EPERM),
        "absent",
        (Bpf.RETURN, _FAIL | errno.ENOSYS),
    )


def give_up(program: Bpf) -> None:
    """With an empty bounding set, even root has no capability after the next exec."""
    for capability in range(int(Path("/proc/sys/kernel/cap_last_cap").read_text()) + 1):
        prctl(kernel.PR_CAPBSET_DROP, capability)
    prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    prctl(kernel.PR_SET_SECCOMP, _FILTER_MODE, ctypes.addressof(program.header))
