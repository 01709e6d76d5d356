"""DNS inside the sandbox (RFC 1035). Nothing is forwarded, so a lookup carries nothing out.

Each name gets an address that stands in for it, by which a later attempt is logged under the name.
"""

import struct
from collections.abc import Iterable
from ipaddress import IPv4Address
from typing import NamedTuple

from egressgate.rules.host import Host, InvalidHost, is_address, parse_host
from egressgate.sandbox.run.network import STAND_INS

_HEADER = 12
_A, _INTERNET = 1, 1
_FORMAT_ERROR, _NO_SUCH_NAME = 1, 3
_TTL = 60


class StandIns:
    """When the range is used up, the oldest address is given again. A kept name's never is."""

    def __init__(self, kept: Iterable[Host]) -> None:
        self._addresses: dict[Host, str] = {}
        self._names: dict[str, Host] = {}
        self._first = self._next = 1
        for name in kept:
            self.address_of(name)
        self._first = self._next

    def address_of(self, name: Host) -> str:
        if is_address(name):
            return name
        if name not in self._addresses:
            address = str(STAND_INS[self._next])
            self._next = self._next + 1 if self._next + 2 < STAND_INS.num_addresses else self._first
            if earlier := self._names.get(address):
                del self._addresses[earlier]
            self._addresses[name], self._names[address] = address, name
        return self._addresses[name]

    def name_of(self, address: str) -> Host:
        return self._names.get(address) or Host(address)


class Lookup(NamedTuple):
    name: Host | None
    """None if the query holds no valid one."""
    reply: bytes


def answer(query: bytes, stand_ins: StandIns) -> Lookup | None:
    """Only addresses of IPv4 exist. None if this is no query at all."""
    if len(query) < _HEADER or query[2] & 0x80:
        return None
    labels, at = [], _HEADER
    while at < len(query) and 0 < query[at] < 64:
        labels.append(query[at + 1 : at + 1 + query[at]])
        at += 1 + query[at]
    question = query[_HEADER : at + 5]
    if query[2] & 0x78 or query[4:6] != b"\0\1" or len(query) < at + 5 or query[at]:
        return Lookup(None, _reply(query, _FORMAT_ERROR, b"", b""))
    try:
        name = parse_host(b".".join(x.replace(b".", b"/") for x in labels).decode("latin-1"))
    except InvalidHost:
        return Lookup(None, _reply(query, _NO_SUCH_NAME, question, b""))
    if is_address(name) or name.endswith(".arpa"):
        return Lookup(name, _reply(query, _NO_SUCH_NAME, question, b""))
    record = b""
    if struct.unpack("!HH", question[-4:]) == (_A, _INTERNET):
        address = IPv4Address("127.0.0.1" if is_local(name) else stand_ins.address_of(name))
        record = struct.pack("!HHHIH", 0xC000 | _HEADER, _A, _INTERNET, _TTL, 4) + address.packed
    return Lookup(name, _reply(query, 0, question, record))


def is_local(name: Host) -> bool:
    return name.rpartition(".")[2] == "localhost"  # RFC 6761, 6.3


def _reply(query: bytes, code: int, question: bytes, record: bytes) -> bytes:
    flags = 0x8480 | (query[2] & 0x79) << 8 | code  # an authority's reply, with recursion on offer
    counts = struct.pack("!5H", flags, bool(question), bool(record), 0, 0)
    return query[:2] + counts + question + record
