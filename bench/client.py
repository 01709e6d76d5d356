"""What a sandbox asks of a proxy. Each method checks its answer, and counts what it asked for."""

import itertools
import ssl
from collections import Counter
from contextlib import suppress
from functools import cache

from bench.errors import WrongAnswer
from bench.loop import Task
from bench.nginx import BULK_PATH, BULK_SIZE, SIZED_PATH, SMALL_BODY, UPLOAD_PATH
from bench.origin import HTTP_PORT, ORDER, TUNNEL_PORT
from bench.stream import Stream

# By the log's `decision` and `kind`; also by ("credential", name) and (sandbox, environment).
type Tally = Counter[tuple[str, str]]

_AGENT = b"User-Agent: example-client/2.32 (Linux; x86_64)\r\n"
_CONNECT = b"CONNECT %b:%d HTTP/1.1\r\nHost: %b:%d\r\n" + _AGENT + b"%b\r\n"
_HEAD = (
    b"%b %b HTTP/1.1\r\nHost: %b\r\n" + _AGENT + b"Accept: application/json, */*\r\n"
    b"Accept-Encoding: gzip, deflate\r\nAccept-Language: en\r\nConnection: keep-alive\r\n%b\r\n"
)
_serial = itertools.count()


@cache
def _tls() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["h2", "http/1.1"])
    return context


@cache
def hello(host: str) -> bytes:
    """The ClientHello that OpenSSL sends to this host. It is made once, and replayed."""
    sent = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        _tls().wrap_bio(ssl.MemoryBIO(), sent, server_hostname=host).do_handshake()
    return sent.read()


def connect_head(host: str, fields: bytes = b"") -> bytes:
    name = host.encode()
    return _CONNECT % (name, TUNNEL_PORT, name, TUNNEL_PORT, fields)


class Client:
    """Sends plain HTTP, and tunnels that the proxy relays."""

    _stream_type = Stream
    _is_in_tunnel = False
    _small_path, _small_body = b"/v1/items", SMALL_BODY

    def __init__(self, proxy: tuple[str, int], source: str | None = None) -> None:
        """At port 443, the proxy is a transparent one, and gets no CONNECT."""
        self._proxy = proxy
        self._source = source
        self._is_redirected = proxy[1] == TUNNEL_PORT
        self._tunnel_kind = "tls" if self._is_redirected else "connect"
        self.asked: Tally = Counter()

    def dial(self) -> Stream:
        return self._stream_type.dial(self._proxy, self._source)

    def get_head(self, host: str, path: bytes | None = None) -> bytes:
        """Unless it is given, no two requests have the same path."""
        path = path or b"%b/%d?fields=all" % (self._small_path, next(_serial))
        return self._head(b"GET", host, path, self._fields(host))

    def put_head(self, host: str, size: int, stall: float = 0) -> bytes:
        fields = b"%bContent-Length: %d\r\n" % (self._fields(host), size)
        authority = host if self._is_in_tunnel else f"{host}:{HTTP_PORT}"
        return self._head(b"PUT", authority, b"%b%g" % (UPLOAD_PATH, stall), fields)

    def first_request(self, host: str) -> Task[None]:
        needs_tunnel = self._is_in_tunnel or self._is_redirected
        with self.dial() as stream:
            yield from (self.open_tunnel if needs_tunnel else self.get)(stream, host)

    def connect(self, stream: Stream, host: str, decision: str = "allow") -> Task[None]:
        self._count(decision, self._tunnel_kind, host)
        if not self._is_redirected:
            yield from stream.send(connect_head(host, self._proxy_fields(host)))
            yield from _expect(stream, b"200")

    def open_tunnel(self, stream: Stream, host: str) -> Task[None]:
        yield from self.connect(stream, host)
        yield from stream.send(sent := hello(host))
        if (yield from stream.read(len(sent))) != sent:
            raise WrongAnswer(f"the TLS hello for {host} was changed on its way")
        _check_nothing_follows(stream)

    def relay(self, tunnel: Stream, up: int, down: int) -> Task[None]:
        """Send bytes, then receive some. The origin sends none before it has read all."""
        yield from tunnel.send(ORDER.pack(up, down))
        yield from tunnel.send_filler(up)
        yield from tunnel.skip(down - 1)
        yield from tunnel.read(1)
        _check_nothing_follows(tunnel)

    def prove_open(self, tunnel: Stream, host: str) -> Task[None]:
        return self.relay(tunnel, 0, 1)

    def get(self, stream: Stream, host: str) -> Task[None]:
        self._count("allow", "http", host)
        yield from stream.send_head(self.get_head(host))
        yield from _expect_body(stream, self._small_body)

    def begin_download(self, stream: Stream, host: str, size: int = BULK_SIZE) -> Task[int | None]:
        self._count("allow", "http", host)
        path = BULK_PATH if size == BULK_SIZE else b"%b%d" % (SIZED_PATH, size)
        yield from stream.send_head(self.get_head(host, path))
        return (yield from _expect(stream, b"200"))

    def download(
        self, stream: Stream, host: str, size: int = BULK_SIZE, stall: float = 0
    ) -> Task[None]:
        """Nothing is read for `stall` seconds, so that every buffer on the way fills."""
        length = yield from self.begin_download(stream, host, size)
        if stall:
            yield stall
        if length is None:
            length = yield from stream.skip_chunks()
        else:
            yield from stream.skip(length)
        if length != size:
            raise WrongAnswer(f"expected a body of {size} bytes, got {length}")

    def upload(
        self, stream: Stream, host: str, size: int = BULK_SIZE, stall: float = 0
    ) -> Task[None]:
        """The origin reads nothing for `stall` seconds."""
        self._count("allow", "http", host)
        yield from stream.send_head(self.put_head(host, size, stall))
        yield from stream.send_filler(size)
        yield from _expect_body(stream, b"%d" % size)

    def refused_get(self, stream: Stream, host: str) -> Task[None]:
        self._count("deny", "http", host)
        yield from stream.send_head(self.get_head(host))
        yield from expect_refusal(stream)

    def refused_connect(self, stream: Stream, host: str) -> Task[None]:
        self._count("deny", "connect", host)
        yield from stream.send(connect_head(host, self._proxy_fields(host)))
        yield from expect_refusal(stream)

    def is_allowed(self, host: str) -> Task[bool]:
        """For when the policy is changing, and either answer is right."""
        with self.dial() as stream:
            yield from stream.send(self.get_head(host))
            allowed = (yield from stream.peek(12)).endswith(b"200")
            self._count("allow" if allowed else "deny", "http", host)
            yield from _expect_body(stream, SMALL_BODY) if allowed else expect_refusal(stream)
        return allowed

    def _count(self, decision: str, kind: str, host: str) -> None:
        self.asked[decision, kind] += 1

    def _proxy_fields(self, host: str) -> bytes:
        """More fields for each head that is addressed to the proxy."""
        return b""

    def _fields(self, host: str) -> bytes:
        """More fields for each request."""
        return self._proxy_fields(host)

    def _head(self, method: bytes, authority: str, path: bytes, fields: bytes) -> bytes:
        name = authority.encode()
        target = path if self._is_in_tunnel else b"http://%b%b" % (name, path)
        return _HEAD % (method, target, name, fields)


def _expect(stream: Stream, status: bytes, size: int | None = None) -> Task[int | None]:
    head, length = yield from stream.read_head()
    if head[9:12] != status or not head.startswith(b"http/1."):
        raise WrongAnswer(f"expected status {status.decode()}, got {head[:400]!r}")
    if size is not None and length != size:
        raise WrongAnswer(f"expected a body of {size} bytes, got {head[:400]!r}")
    return length


def _expect_body(stream: Stream, body: bytes) -> Task[None]:
    yield from _expect(stream, b"200", len(body))
    if (got := (yield from stream.read(len(body)))) != body:
        raise WrongAnswer(f"the body was changed on its way: {got[:80]!r}")
    _check_nothing_follows(stream)


def expect_refusal(stream: Stream) -> Task[None]:
    length = yield from _expect(stream, b"403")
    yield from stream.skip_to_end() if length is None else stream.skip(length)
    _check_nothing_follows(stream)


def _check_nothing_follows(stream: Stream) -> None:
    if stream.unread:
        raise WrongAnswer(f"{stream.unread} bytes too many came after an answer")
