"""Answering the sandbox's lookups, and logging them and the attempts that its kernel turns away."""

import asyncio
import socket
import struct
from collections.abc import Callable
from ipaddress import ip_address
from time import monotonic

from egressgate.gate.gate import Gate
from egressgate.listener.arrival import Destination
from egressgate.log.records import Kind
from egressgate.net.sockets import Socket
from egressgate.rules.host import Host
from egressgate.sandbox.run.names import StandIns, answer, is_local
from egressgate.sandbox.run.network import Sockets, is_own

CLIENT = "127.0.0.1"
"""The sandbox can send from any address, so the one that it chose is ignored."""

_REPEAT_SECONDS = 1  # one program's lookup is two queries, and a flow of UDP is many packets
_A_TURN = 64
_SOL_PACKET, _PACKET_STATISTICS = 263, 6
_OTHER_PORT = "without the proxy variables, only ports 80 and 443 lead to the proxy"


class Lookout:
    def __init__(self, gate: Gate, sockets: Sockets, stand_ins: StandIns) -> None:
        self._gate = gate
        self._stand_ins = stand_ins
        self._served = {sock.getsockname()[:2] for sock in sockets.redirected}
        self._lately: set[tuple[Kind, Host | None, int | None]] = set()
        self._forget_at = 0.0
        self._readers: dict[socket.socket, Callable[[socket.socket], None]] = {
            sockets.names: self._answer,
            **dict.fromkeys(sockets.captures, self._note_packet),
        }
        for sock in self._readers:
            sock.setblocking(False)
            asyncio.get_running_loop().add_reader(sock, self._read, sock)

    def locate(self, sock: Socket) -> Destination | None:
        """Where a redirected connection was going. Nothing is served on the sandbox's loopback."""
        address, port, *_ = sock.getsockname()
        address = address.removeprefix("::ffff:")
        return None if is_own(address) else Destination(self._stand_ins.name_of(address), port)

    def finish(self) -> None:
        """Read what is left, once the sandbox has ended."""
        for sock in self._readers:
            while self._read(sock):
                pass
            asyncio.get_running_loop().remove_reader(sock)

    def _read(self, sock: socket.socket) -> bool:
        """Whether there may be more."""
        try:
            for _ in range(_A_TURN):
                self._readers[sock](sock)
        except OSError:
            if sock.family == socket.AF_PACKET:
                self._note_losses(sock)
            return False
        return True

    def _answer(self, sock: socket.socket) -> None:
        query, peer = sock.recvfrom(4096)
        if lookup := answer(query, self._stand_ins):
            if not lookup.name:
                self._note("dns", None, None, "the name is not valid")
            elif not is_local(lookup.name):
                self._note("dns", lookup.name, None, None)
            sock.sendto(lookup.reply, peer)

    def _note_packet(self, sock: socket.socket) -> None:
        packet = sock.recv(4096)
        if packet[0] >> 4 == 6:
            protocol, target, header = packet[6], packet[24:40], 40
        elif int.from_bytes(packet[6:8]) & 0x1FFF:
            return  # a later fragment
        else:
            protocol, target, header = packet[9], packet[16:20], (packet[0] & 15) * 4
        address, port = str(ip_address(target)), int.from_bytes(packet[header + 2 : header + 4])
        if is_own(address):
            return
        host = self._stand_ins.name_of(address)
        if protocol == socket.IPPROTO_UDP:
            self._note("udp", host, port or None, None)
        elif (address, port) not in self._served:
            self._note("tcp", host, port or None, _OTHER_PORT)

    def _note_losses(self, sock: socket.socket) -> None:
        _, lost = struct.unpack("II", sock.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))
        if lost:
            detail = f"{lost:,} more TCP and UDP packets came too fast to be named"
            self._gate.witness(self._gate.clients.get(CLIENT), "tcp", None, None, detail)

    def _note(self, kind: Kind, host: Host | None, port: int | None, detail: str | None) -> None:
        if kind != "tcp":
            if (now := monotonic()) >= self._forget_at:
                self._lately, self._forget_at = set(), now + _REPEAT_SECONDS
            if (kind, host, port) in self._lately:
                return
            self._lately.add((kind, host, port))
        self._gate.witness(self._gate.clients.get(CLIENT), kind, host, port, detail)
