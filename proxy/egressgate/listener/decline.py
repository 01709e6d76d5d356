"""Giving a connection's last reply where its client will show it.

Few clients show the reply to a CONNECT, and a redirected one never sent any. So if TLS is opened,
the reply waits for the first request inside. It has been logged already, and nothing is dialled.
"""

from typing import TYPE_CHECKING

from egressgate.gate.refusal import Refusal
from egressgate.listener.handshake import Handshake
from egressgate.listener.job import Step
from egressgate.net.stream import Stream
from egressgate.net.tls import TlsStream
from egressgate.rules.host import Host
from egressgate.wire.head import HEAD_SECONDS
from egressgate.wire.last_word import LastWord
from egressgate.wire.opening import ESTABLISHED, HELLO_SECONDS, Opening
from egressgate.wire.request import Request

if TYPE_CHECKING:
    from egressgate.listener.connection import Connection

_ACCESS_DENIED = b"\x15\x03\x03\x00\x02\x02\x31"  # a fatal alert: RFC 8446, 6


def decline(connection: Connection, request: Request, reply: Refusal) -> None:
    gate, kind = connection.gate, request.kind
    if kind == "connect" and gate.tells_inside(request, reply):
        connection.stream.write(ESTABLISHED)
    elif not (kind == "tls" and gate.opens_tls(request)):
        last = {"tls": _ACCESS_DENIED, "tcp": b""}.get(kind)
        connection.end_with(reply.to_bytes(request.method) if last is None else last)
        return
    _Decline(connection, request.host, reply).start()


class _Decline(Step):
    __slots__ = ("_host", "_opening", "_reply", "_word")

    def __init__(self, connection: Connection, host: Host, reply: Refusal) -> None:
        self.connection = connection
        self._host = host
        self._reply = reply
        self._opening = Opening()
        self._word: LastWord | None = None

    def start(self) -> None:
        self._listen(HELLO_SECONDS)
        if early := self.connection.take_unread():
            self._feed(early)

    def _listen(self, seconds: float) -> None:
        connection = self.connection
        connection.job = self
        connection.set_deadline(seconds)
        connection.stream.on_readable = self._read
        connection.stream.resume()

    def _read(self, stream: Stream) -> None:
        if data := stream.read():
            self._feed(data)
        elif data is not None:
            self.connection.close()

    def _feed(self, data: bytes) -> None:
        connection, opening = self.connection, self._opening
        if word := self._word:
            reply = word.feed(data)
            if word.is_said:
                connection.end_with(reply)
            elif reply:
                connection.stream.write(reply)
            return
        opening.feed(data)
        if opening.protocol == "tls":
            Handshake(connection, self._host, self._opened).start(bytes(opening.data))
        elif opening.protocol == "http":
            self._word = LastWord(self._reply, is_http2=False)
            self._feed(bytes(opening.data))
        elif opening.protocol:
            connection.end_with(b"")

    def _opened(self, stream: TlsStream) -> None:
        self._word = LastWord(self._reply, is_http2=stream.session.is_http2)
        self._listen(HEAD_SECONDS)
