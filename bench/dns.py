"""The stub DNS server that every proxy asks. Any name has one IPv4 address, on loopback."""

import socket
from functools import lru_cache

from dnslib import QTYPE, RR, A, DNSRecord  # type: ignore[import-untyped]

from bench.hosts import address_of
from bench.isolation import RESOLVER

TTL = 300


@lru_cache(maxsize=8192)
def _answer(query: bytes) -> bytes:
    """Both are without their id, so that a proxy with no cache does not wait for dnslib."""
    record = DNSRecord.parse(bytes(2) + query)
    reply, name = record.reply(), record.q.qname
    if record.q.qtype == QTYPE.A:
        reply.add_answer(RR(name, QTYPE.A, ttl=TTL, rdata=A(address_of(str(name).lower()))))
    return bytes(reply.pack()[2:])


def main() -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.bind((RESOLVER, 53))
        while True:
            query, peer = sock.recvfrom(4096)
            sock.sendto(query[:2] + _answer(query[2:]), peer)


if __name__ == "__main__":
    main()
