"""Non-blocking sockets of the C type that `socket.socket` wraps.

The wrapper's Python code costs a tenth of a tunnel's set-up, and gives us nothing.
"""

import socket
import sys
from _socket import socket as Socket  # noqa: N812

__all__ = ["Socket", "accept", "new_socket", "tune", "wrapped"]

# Left alone, the kernel queues several megabytes for each slow reader.
MAX_UNSENT = 1024 * 1024
_TCP_NOTSENT_LOWAT = 25 if sys.platform == "linux" else 0x201  # some builds of Python lack the name
_IPV4, _IPV6 = int(socket.AF_INET), int(socket.AF_INET6)
_STREAM = int(socket.SOCK_STREAM | getattr(socket, "SOCK_NONBLOCK", 0))  # saves a system call


def new_socket(address: str) -> Socket:
    """A TCP socket that can reach this address."""
    sock = Socket(_IPV6 if ":" in address else _IPV4, _STREAM)
    tune(sock)
    return sock


def tune(sock: Socket) -> None:
    """A listening socket passes the TCP options on to those that it accepts."""
    if sock.getblocking():
        sock.setblocking(False)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, MAX_UNSENT)


def accept(server: socket.socket, family: int) -> tuple[Socket, str]:
    """The next connection, and its peer's address. Raises `BlockingIOError` if there is none."""
    fd, peer = server._accept()  # type: ignore[attr-defined]
    sock = Socket(family, socket.SOCK_STREAM, 0, fd)
    sock.setblocking(False)
    return sock, peer[0]


def wrapped(sock: Socket) -> socket.socket:
    """The same socket, for libraries that want the wrapper."""
    wrapper = socket.socket(fileno=sock.detach())
    wrapper.setblocking(False)
    return wrapper
