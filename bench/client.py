"""What a sandbox asks of a proxy. Each method checks its answer, and counts what it asked for."""

import itertools
import ssl
from collections import Counter
from contextlib import suppress
from functools import cache

from bench.errors import WrongAnswer
from bench.loop import Task
from bench.nginx import BULK_PATH, BULK_SIZE, SMALL_BODY
from bench.origin import HTTP_PORT, ORDER, TUNNEL_PORT
from bench.stream import Stream

type Tally = Counter[tuple[str, str]]  # by the log's `decision` and `kind`

_AGENT = b"User-Agent: example-client/2.32 (Linux; x86_64)\r\n"
_CONNECT = b"CONNECT %b:%d HTTP/1.1\r\nHost: %b:%d\r\n" + _AGENT + b"\r\n"
_HEAD = (
    b"%b http://%b%b HTTP/1.1\r\nHost: %b\r\n" + _AGENT + b"Accept: application/json, */*\r\n"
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


def connect_head(host: str) -> bytes:
    name = host.encode()
    return _CONNECT % (name, TUNNEL_PORT, name, TUNNEL_PORT)


def get_head(host: str, path: bytes | None = None) -> bytes:
    """Unless it is given, no two requests have the same path."""
    name = host.encode()
    return _HEAD % (b"GET", name, path or b"/v1/items/%d?fields=all" % next(_serial), name, b"")


def put_head(host: str, size: int) -> bytes:
    authority = b"%b:%d" % (host.encode(), HTTP_PORT)
    return _HEAD % (b"PUT", authority, b"/upload", authority, b"Content-Length: %d\r\n" % size)


class Client:
    def __init__(self, proxy: tuple[str, int], source: str | None = None) -> None:
        self._proxy = proxy
        self._source = source
        self.asked: Tally = Counter()

    def dial(self) -> Stream:
        return Stream.dial(self._proxy, self._source)

    def connect(self, stream: Stream, host: str) -> Task[None]:
        self.asked["allow", "connect"] += 1
        yield from stream.send(connect_head(host))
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

    def get(self, stream: Stream, host: str) -> Task[None]:
        self.asked["allow", "http"] += 1
        yield from stream.send(get_head(host))
        yield from _expect_body(stream, SMALL_BODY)

    def begin_download(self, stream: Stream, host: str) -> Task[None]:
        self.asked["allow", "http"] += 1
        yield from stream.send(get_head(host, BULK_PATH))
        yield from _expect(stream, b"200", BULK_SIZE)

    def download(self, stream: Stream, host: str) -> Task[None]:
        yield from self.begin_download(stream, host)
        yield from stream.skip(BULK_SIZE)

    def upload(self, stream: Stream, host: str, size: int = BULK_SIZE) -> Task[None]:
        self.asked["allow", "http"] += 1
        yield from stream.send(put_head(host, size))
        yield from stream.send_filler(size)
        yield from _expect_body(stream, b"%d" % size)

    def refused_get(self, stream: Stream, host: str) -> Task[None]:
        self.asked["deny", "http"] += 1
        yield from stream.send(get_head(host))
        yield from _expect_refusal(stream)

    def refused_connect(self, stream: Stream, host: str) -> Task[None]:
        self.asked["deny", "connect"] += 1
        yield from stream.send(connect_head(host))
        yield from _expect_refusal(stream)

    def is_allowed(self, host: str) -> Task[bool]:
        """For when the policy is changing, and either answer is right."""
        with self.dial() as stream:
            yield from stream.send(get_head(host))
            allowed = (yield from stream.peek(12)).endswith(b"200")
            self.asked["allow" if allowed else "deny", "http"] += 1
            yield from _expect_body(stream, SMALL_BODY) if allowed else _expect_refusal(stream)
        return allowed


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


def _expect_refusal(stream: Stream) -> Task[None]:
    length = yield from _expect(stream, b"403")
    yield from stream.skip_to_end() if length is None else stream.skip(length)
    _check_nothing_follows(stream)


def _check_nothing_follows(stream: Stream) -> None:
    if stream.unread:
        raise WrongAnswer(f"{stream.unread} bytes too many came after an answer")
