"""The system calls that the filter refuses."""

import ctypes
import errno
import fcntl
import os
import socket
import termios

IO_URING_SETUP = 425


def error_of(call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        return error.errno
    return None


os.setsid()
_, terminal = os.openpty()
fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
assert error_of(fcntl.ioctl, terminal, termios.TIOCSTI, b"x") == errno.EPERM
assert error_of(fcntl.ioctl, terminal, termios.TIOCGWINSZ, bytes(8)) is None
assert error_of(socket.socket, socket.AF_VSOCK) == errno.EPERM
assert error_of(socket.socket, socket.AF_PACKET, socket.SOCK_RAW) == errno.EPERM
assert ctypes.CDLL(None, use_errno=True).syscall(IO_URING_SETUP, 0, 0) == -1
assert ctypes.get_errno() == errno.ENOSYS
