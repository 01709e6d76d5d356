"""The sandbox's network: every address is its own, so every attempt lands on one of our sockets."""

import errno
import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Network
from typing import NamedTuple

from egressgate.rules.host import InvalidHost, format_authority, parse_host
from egressgate.sandbox.run.kernel import Bpf
from egressgate.settings import CannotRun

STAND_INS = IPv4Network("198.18.0.0/15")
"""What names resolve to inside. It is kept for benchmarks, so nothing real is there."""
OWN_ADDRESS = str(STAND_INS[0])
HOST_NAME_ADDRESS = "127.0.1.1"
NAME_SERVER = "127.0.0.1"  # where resolvers also look if there is no resolv.conf
WEB_PORTS = (80, 443)

_LOOPBACK = 1  # the device's index
_SO_ATTACH_FILTER = 26
_CAPTURE_BYTES = 128


class Sockets(NamedTuple):
    proxy: socket.socket
    names: socket.socket
    captures: list[socket.socket]
    """They see the attempts that nothing listens for."""
    redirected: list[socket.socket]

    def flat(self) -> list[socket.socket]:
        return [self.proxy, self.names, *self.captures, *self.redirected]

    @classmethod
    def from_flat(cls, socks: list[socket.socket]) -> Sockets:
        return cls(socks[0], socks[1], socks[2:4], socks[4:])


def is_own(address: str) -> bool:
    """Whether a client that dials it means the sandbox itself."""
    return address.startswith("127.") or address in ("::1", "::", "0.0.0.0", OWN_ADDRESS)


def own_names() -> list[str]:
    """Where the command's own servers say that they are, if not at localhost."""
    names = ["0.0.0.0", HOST_NAME_ADDRESS]
    with suppress(InvalidHost):
        names.append(parse_host(socket.gethostname()))
    return names


def build(tcp_targets: Iterable[tuple[str, int]]) -> Sockets:
    """Call this inside the new namespace. The targets are addresses there, with their ports."""
    has_ipv6 = _route_everything_here()
    names = socket.socket(type=socket.SOCK_DGRAM)
    names.bind((NAME_SERVER, 53))
    everywhere = [("::" if has_ipv6 else "0.0.0.0", port) for port in WEB_PORTS]
    others = [
        (address, port)
        for address, port in tcp_targets
        if port not in WEB_PORTS and not is_own(address) and (has_ipv6 or ":" not in address)
    ]
    redirected = [_listen(*address) for address in everywhere]
    for target in others:
        try:
            redirected.append(_listen(*target))
        except OSError as error:
            message = f"`run` cannot take --allow-tcp {format_authority(*target)}"
            raise CannotRun(f"{message}: {error.strerror}.") from None
    return Sockets(_listen("127.0.0.1", 0), names, [_capture(4), _capture(6)], redirected)


def _route_everything_here() -> bool:
    """Returns whether the kernel has IPv6."""
    from pyroute2 import IPRoute, NetlinkError  # while the warden imports its own

    local = {"type": "local", "oif": _LOOPBACK, "table": 255, "scope": "host"}
    try:
        with IPRoute() as kernel:
            kernel.link("set", index=_LOOPBACK, state="up")
            # With no address but loopback's, getaddrinfo takes the machine to be offline.
            kernel.addr("add", index=_LOOPBACK, address=OWN_ADDRESS, prefixlen=32)
            kernel.route("add", dst="0.0.0.0/0", prefsrc="127.0.0.1", **local)
            try:
                kernel.route("add", dst="::/0", family=socket.AF_INET6, **local)
            except NetlinkError:
                return False
    except NetlinkError as error:
        raise OSError(error.code or errno.EPERM, error.args[1], "the network") from None
    return True


def _listen(address: str, port: int) -> socket.socket:
    sock = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    if ":" in address:
        sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        sock.setsockopt(socket.IPPROTO_IP, 15, True)  # IP_FREEBIND
    sock.bind((address, port))
    sock.listen(65535)
    return sock


def _capture(version: int) -> socket.socket:
    """UDP, and the first packet of TCP to other ports than the web's, unless it is for loopback."""
    load, loopback = ((Bpf.LOAD_BYTE, 16), 127) if version == 4 else ((Bpf.LOAD_WORD, 24), 0)
    protocol, header, ethertype = (9, 20, 0x0800) if version == 4 else (6, 40, 0x86DD)
    program = Bpf(
        load,
        (Bpf.IF_EQUAL, loopback, "skip"),
        (Bpf.LOAD_BYTE, protocol),
        (Bpf.IF_EQUAL, socket.IPPROTO_UDP, "take"),
        (Bpf.IF_EQUAL, socket.IPPROTO_TCP, None, "skip"),
        (Bpf.LOAD_BYTE, header + 13),
        (Bpf.AND, 0x12),  # SYN and ACK
        (Bpf.IF_EQUAL, 0x02, None, "skip"),
        (Bpf.LOAD_HALF, header + 2),
        *((Bpf.IF_EQUAL, port, "skip") for port in WEB_PORTS),
        "take",
        (Bpf.RETURN, _CAPTURE_BYTES),
        "skip",
        (Bpf.RETURN, 0),
    )
    sock = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
    sock.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program.header.raw)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20)  # or as much as is allowed
    sock.bind(("lo", ethertype))
    return sock
