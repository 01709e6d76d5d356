"""A DNS server on loopback, so that no test asks the machine's own."""

import ipaddress
import itertools
import socket
import threading
from contextlib import suppress

from dnslib import AAAA, QTYPE, RCODE, RR, A, DNSRecord

from tests.support.waiting import PATIENCE

_BARRIER = b"barrier"
_serial = itertools.count()


def fresh_name(parent="cdn.example.com"):
    """A name that no proxy has in its cache."""
    return f"n{next(_serial)}.{parent}"


class StubResolver:
    """Answers 127.0.0.1 for any name until told otherwise, so a leak would reach a mock origin."""

    def __init__(self):
        self._answers = {}
        self._failures = {}
        self._held = {}
        self._asked = []
        self._seen = set()
        self._lock = threading.RLock()
        self._closing = False
        self._sock = socket.socket(type=socket.SOCK_DGRAM)
        self._sock.bind(("127.0.0.1", 0))
        self.address = "{}:{}".format(*self._sock.getsockname())
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def answer(self, name, *addresses, ttl=60):
        for address in map(ipaddress.ip_address, addresses):
            unwrapped = getattr(address, "ipv4_mapped", None) or address
            assert unwrapped.is_loopback, "tests may lead the proxy only to loopback"
        self._answers[name] = addresses, ttl

    def fail(self, name, rcode="NXDOMAIN"):
        self._failures[name] = getattr(RCODE, rcode)

    def hold(self, name):
        """Leave questions about `name` unanswered until `release`."""
        self._held[name] = []

    def release(self, name):
        with self._lock:
            for question, peer in self._held.pop(name):
                self._reply(question, peer)

    def asked(self):
        """The name in each query so far, in order. One that is sent again counts once."""
        self._catch_up()
        return list(self._asked)

    def forget_queries(self):
        self._catch_up()
        self._asked.clear()

    def close(self):
        self._closing = True
        self._catch_up()
        self._thread.join()
        self._sock.close()

    def _catch_up(self):
        """Datagrams are handled in order, so once ours comes back, all before it are recorded."""
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.settimeout(PATIENCE)
            sock.sendto(_BARRIER, self._sock.getsockname())
            sock.recv(len(_BARRIER))

    def _serve(self):
        while True:
            data, peer = self._sock.recvfrom(4096)
            if data != _BARRIER:
                self._handle(DNSRecord.parse(data), peer)
                continue
            closing = self._closing
            self._sock.sendto(data, peer)
            if closing:
                return

    def _handle(self, question, peer):
        name = _name(question)
        query = question.header.id, name, question.q.qtype
        with self._lock:
            if query not in self._seen:  # c-ares repeats a query after as little as 250 ms
                self._seen.add(query)
                self._asked.append(name)
            if name in self._held:
                self._held[name].append((question, peer))
            else:
                self._reply(question, peer)

    def _reply(self, question, peer):
        name, reply = _name(question), question.reply()
        reply.header.rcode = self._failures.get(name, RCODE.NOERROR)
        addresses, ttl = self._answers.get(name, (["127.0.0.1"], 60))
        for address in map(ipaddress.ip_address, addresses):
            kind, record = (QTYPE.A, A) if address.version == 4 else (QTYPE.AAAA, AAAA)
            if kind == question.q.qtype and name not in self._failures:
                data = record(tuple(address.packed))
                reply.add_answer(RR(question.q.qname, kind, ttl=ttl, rdata=data))
        with suppress(OSError):
            self._sock.sendto(reply.pack(), peer)


def _name(question):
    return b".".join(question.q.qname.label).decode("latin-1").lower()
