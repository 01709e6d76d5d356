"""A private network for this process and its children, with loopback as its only interface.

No packet can leave it, the machine's resolver is out of reach, and the usual ports are free. It
takes no privilege, only user namespaces. Inside we are not root, so no server changes its user.

TIME_WAIT is off there. Otherwise each trial would leave sockets that slow the next one's `connect`,
and a long one would run out of ports.
"""

import fcntl
import os
import resource
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.errors import CannotRun
from egressgate.sandbox.run import kernel, namespaces

RESOLVER = "127.0.0.1"
MEMORY_DIRECTORY = Path("/dev/shm")
MAX_DESCRIPTORS = 20_000

_USER = 1000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_SYSCTLS = {"ip_unprivileged_port_start": "0", "tcp_max_tw_buckets": "0"}
_OVERLAYS = {"resolv.conf": f"nameserver {RESOLVER}\n", "nsswitch.conf": "hosts: dns\n"}


def isolate() -> None:
    """Call this before any thread starts. There is no way back."""
    if not hasattr(os, "unshare"):
        raise CannotRun("This needs Linux.")
    try:
        namespaces.enter(_USER)
        _set_up_network()
        _set_up_files()
    except OSError as error:
        raise CannotRun(f"Cannot make a private network. Allow user namespaces. {error}") from None
    limit = min(MAX_DESCRIPTORS, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))


@contextmanager
def in_network_of(pid: int) -> Iterator[None]:
    """Make our sockets in the network of a child that has made one, set up as ours is."""
    with Path("/proc/self/ns/net").open() as ours, Path(f"/proc/{pid}/ns/net").open() as theirs:
        os.setns(theirs, os.CLONE_NEWNET)
        try:
            _set_up_network()
            yield
        finally:
            os.setns(ours, os.CLONE_NEWNET)


def _set_up_network() -> None:
    with socket.socket() as sock:
        fcntl.ioctl(sock, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    for name, value in _SYSCTLS.items():
        Path("/proc/sys/net/ipv4", name).write_text(value)


def _set_up_files() -> None:
    # Squid keeps segments with fixed names in the first. nscd would look names up from outside.
    for directory in filter(Path.is_dir, (MEMORY_DIRECTORY, Path("/var/run/nscd"))):
        kernel.mount("tmpfs", directory, 0, "tmpfs")
    for name, text in _OVERLAYS.items():
        if (target := Path("/etc", name)).exists():
            (MEMORY_DIRECTORY / name).write_text(text)
            kernel.mount(MEMORY_DIRECTORY / name, target, kernel.MS_BIND)
