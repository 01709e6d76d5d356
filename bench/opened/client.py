"""A client whose requests go inside TLS. It trusts only the proxies' CA, so TLS must be opened."""

import ssl
from copy import copy
from pathlib import Path
from typing import Self

from bench.client import Client, expect_refusal
from bench.loop import Task
from bench.nginx import AFTER_SECRET, SECRET_PATH
from bench.opened.http2 import Http2Stream
from bench.opened.tls import TlsStream
from bench.stream import Stream

CREDENTIAL = "BENCH_KEY"


class OpenedClient(Client):
    _is_in_tunnel = True

    def __init__(self, proxy: tuple[str, int], ca: Path, source: str | None = None) -> None:
        super().__init__(proxy, source)
        self._ca = ca
        self._authorization = b""
        self._speak(TlsStream)

    def in_http2(self) -> Self:
        """One that offers only HTTP/2, and counts into the same tally."""
        other = copy(self)
        other._speak(Http2Stream)
        return other

    def hold(self, placeholder: bytes) -> None:
        """From now on the origin must get the secret, and its reply must show the placeholder."""
        self._authorization = b"Authorization: Bearer %b\r\n" % placeholder
        self._small_path, self._small_body = SECRET_PATH, placeholder + AFTER_SECRET

    def enter(self, stream: Stream, host: str, decision: str = "allow") -> Task[None]:
        assert isinstance(stream, TlsStream)
        yield from self.connect(stream, host, decision)
        yield from stream.shake_hands(self._context, host)

    def open_tunnel(self, stream: Stream, host: str) -> Task[None]:
        """With one request, since a proxy may put off its handshake with the origin until then."""
        yield from self.enter(stream, host)
        yield from self.get(stream, host)

    def prove_open(self, tunnel: Stream, host: str) -> Task[None]:
        return self.get(tunnel, host)

    def refused_connect(self, stream: Stream, host: str) -> Task[None]:
        yield from self.enter(stream, host, "deny")
        yield from stream.send_head(self.get_head(host))
        yield from expect_refusal(stream)

    def _speak(self, stream_type: type[TlsStream]) -> None:
        self._stream_type = stream_type
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._context.load_verify_locations(self._ca)
        self._context.set_alpn_protocols([stream_type.protocol])

    def _count(self, decision: str, kind: str, host: str) -> None:
        super()._count(decision, kind, host)
        if self._authorization and kind == "http":
            self.asked["credential", CREDENTIAL] += 1

    def _fields(self, host: str) -> bytes:
        return self._authorization
