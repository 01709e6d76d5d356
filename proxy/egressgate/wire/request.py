"""A request head: where it wants to go, and what may be sent on."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from httptools import HttpRequestParser
from msgspec import Struct
from msgspec.structs import replace

from egressgate.rules.host import Host, InvalidHost, format_authority, parse_authority
from egressgate.wire.head import CHUNKED, BadMessage, body_length, check_syntax, split_fields

# RFC 9112, 3: the method; a scheme and authority, or an authority alone; the rest of the target.
_LINE = re.compile(rb"([A-Z_-]+) (?:((?i:https?))://)?([^ /?#*]*)([!-~]*) HTTP/1\.([01])(?=\r\n)")
_PATH = re.compile(rb"/[!-~]*")
_METHOD = re.compile(rb"(?!CONNECT$)[A-Z_-]+")
_TARGET = re.compile(rb"/[!-~]*|\*")
_MAX_REMEMBERED = 4096
_NOT_FOR_A_PROXY = "this is a proxy, which takes CONNECT or an absolute http:// or https:// URL"


class Inside(NamedTuple):
    """Where a connection leads whose client does not know that it is talking to a proxy."""

    host: Host | None
    """None if it was redirected here, so that only `Host` can tell."""
    port: int | None
    tls: bool = False


class Request(Struct, gc=False):
    method: str
    host: Host
    port: int
    is_http10: bool
    tls: bool = False
    other_host: Host | None = None
    """A name in the request that disagrees with `host`."""
    path: bytes = b""
    fields: bytes = b""
    """What to send on, each field led by CRLF: `Host`, the end-to-end fields and the framing."""
    length: int = 0
    keep_alive: bool = False
    upgrade: bytes | None = None
    options: frozenset[bytes] = frozenset()
    """Those of its `Connection` field."""
    authorization: bytes | None = None
    """Its `Proxy-Authorization`, which is not among the fields."""
    kind: Literal["http", "connect", "tls", "tcp"] = "http"
    """The last two stand for a redirected connection, as if it had begun with a CONNECT."""

    @property
    def is_for_websocket(self) -> bool:
        return (self.upgrade or b"").lower() == b"websocket"

    def address_to_proxy(self, login_field: bytes) -> None:
        """Make it a request to another proxy (RFC 9112, 3.2.2)."""
        authority = format_authority(self.host, None if self.port == 80 else self.port).encode()
        self.path = b"http://" + authority + self.path.removeprefix(b"*")
        self.fields += login_field

    def head(self) -> bytes:
        """What the origin gets."""
        upgrade = b"\r\nConnection: Upgrade\r\nUpgrade: " + self.upgrade if self.upgrade else b""
        return b"%b %b HTTP/1.1%b%b\r\n\r\n" % (
            self.method.encode(),
            self.path,
            self.fields,
            upgrade,
        )


def parse_request(head: bytes, inside: Inside | None = None) -> Request:
    """Parse a whole head that was sent to the proxy, or inside a tunnel. Raises `BadMessage`."""
    check_syntax(HttpRequestParser(None), head)
    line = _LINE.match(head)
    if line is None:
        raise BadMessage("the request line is not HTTP/1.0 or HTTP/1.1")
    method, scheme, authority, path, minor = line.groups()
    is_http10 = minor == b"0"
    fields, ours, options = split_fields(head[line.end() : -4])
    length = body_length(ours, is_http10, 0)
    login, host_field = ours.get(b"proxy-authorization"), ours.get(b"host")

    if method == b"CONNECT":
        host, port = _parse_authority(authority)
        if scheme or path or length or inside or port is None:
            raise BadMessage("CONNECT takes HOST:PORT and no body, and cannot be nested")
        # Clients put anything in its Host.
        return Request("CONNECT", host, port, is_http10, authorization=login, kind="connect")

    tls = len(scheme) == 5 if scheme else inside is not None and inside.tls
    default_port = 443 if tls else 80
    other_host = None
    if scheme:
        host, port = _parse_authority(authority)
        port = port or default_port
        if not path.startswith(b"/"):
            path = _path_after_authority(method, path)
    elif inside and not authority:
        if not (path.startswith(b"/") or (method, path) == (b"OPTIONS", b"*")):
            raise BadMessage("the target must be a path")  # RFC 9112, 3.2
        host, port = _destination(inside, host_field)
    else:
        raise BadMessage(_NOT_FOR_A_PROXY)
    if scheme and inside and inside.host:
        if host != inside.host:
            other_host = host
        elif (port, tls) != inside[1:]:
            raise BadMessage("the URL's scheme or port is not the tunnel's")
        host, port = _destination(inside, None)

    if host_field is not None:
        named, named_port = _parse_authority(host_field)  # two Host fields fail here too
        if named != host:
            other_host = other_host or named
        if (named_port or default_port) != port:
            host_field = None
    elif not is_http10:
        raise BadMessage("an HTTP/1.1 request needs a Host field")  # RFC 9112, 3.2
    # A Host field that agrees goes on as it was spelled, since a signature may cover it.
    host_field = (
        host_field or format_authority(host, None if port == default_port else port).encode()
    )

    if length == CHUNKED:
        fields += b"\r\nTransfer-Encoding: chunked"
    elif b"content-length" in ours:
        fields += b"\r\nContent-Length: %d" % length
    return Request(
        method.decode(),
        host,
        port,
        is_http10,
        tls,
        other_host,
        path,
        b"\r\nHost: " + host_field + fields,
        length,
        not is_http10
        and b"close" not in options,  # a proxy keeps no HTTP/1.0 client: RFC 9112, 9.3
        ours.get(b"upgrade") if b"upgrade" in options and not is_http10 else None,
        options,
        login,
    )


def http2_request(
    method: bytes, scheme: bytes, path: bytes, names: list[bytes], inside: Inside
) -> Request:
    """An HTTP/2 request, as far as the gate needs it. `names` are `:authority` and any `Host`."""
    if not (names and scheme == b"https" and _METHOD.fullmatch(method) and _TARGET.fullmatch(path)):
        raise BadMessage("an HTTP/2 request needs a method, the scheme https, a host and a path")
    host, port = _destination(inside, None)
    others = (named for named, _ in map(_parse_authority, names) if named != host)
    return Request(method.decode(), host, port, False, True, next(others, None), keep_alive=True)


def _destination(inside: Inside, host_field: bytes | None) -> tuple[Host, int]:
    if inside.host and inside.port:
        return inside.host, inside.port
    if host_field is None:
        raise BadMessage("a redirected request needs a Host field")
    host, port = _parse_authority(host_field)
    return host, inside.port or port or 80


class RequestParser:
    """`parse_request` for one connection, on which most heads differ only in their path."""

    __slots__ = ("_after", "_before", "_inside", "_last")

    def __init__(self, inside: Inside | None = None) -> None:
        self._inside = inside
        self._last: Request | None = None
        self._before = self._after = b""

    def parse(self, head: bytes) -> Request:
        if self._last and head.endswith(self._after) and head.startswith(self._before):
            path = head[len(self._before) : -len(self._after)]
            if _PATH.fullmatch(path):
                return replace(self._last, path=path)
        request = parse_request(head, self._inside)
        if request.keep_alive and len(head) <= _MAX_REMEMBERED:
            line = _LINE.match(head)
            assert line
            self._last = replace(request)  # the gate may change the one that it gets
            self._before, self._after = head[: line.start(4)], head[line.end(4) :]
        return request


@lru_cache(maxsize=4096)
def _parse_authority(authority: bytes) -> tuple[Host, int | None]:
    try:
        return parse_authority(authority.decode("latin-1"))
    except InvalidHost as error:
        raise BadMessage(str(error)) from None


def _path_after_authority(method: bytes, rest: bytes) -> bytes:
    """RFC 9112, 3.2.1 and 3.2.4."""
    if not rest:
        return b"*" if method == b"OPTIONS" else b"/"
    if not rest.startswith(b"?"):
        raise BadMessage("the URL's host is not valid")
    return b"/" + rest
