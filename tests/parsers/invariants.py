"""What must hold for any bytes at all. The property tests and the fuzzer both call these.

h11 and OpenSSL stand in for the next hop: they must read what we pass on as we read it ourselves.
"""

import re
import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

import h11
from httptools import HttpRequestParser, HttpResponseParser

from egressgate.rules.host import (
    InvalidHost,
    format_authority,
    parse_authority,
    parse_host,
    parse_target,
)
from egressgate.rules.pattern import InvalidPattern, PatternSet, base_of, parse_pattern
from egressgate.wire.chunked import ChunkedBody
from egressgate.wire.head import CHUNKED, UNTIL_CLOSE, BadMessage, HeadReader
from egressgate.wire.opening import Opening
from egressgate.wire.reply import parse_reply
from egressgate.wire.request import RequestParser, parse_request

_REWRITTEN = {b"host", b"content-length", b"transfer-encoding", b"connection", b"upgrade"}
_DROPPED = {b"te", b"keep-alive"} | {
    b"proxy-" + name for name in (b"connection", b"authorization", b"authenticate")
}
_CHUNKED_HEAD = b"POST / HTTP/1.1\r\nHost: example.com\r\nTransfer-Encoding: chunked\r\n\r\n"
_GET = b"GET / HTTP/1.1\r\nHost: example.com\r\n\r\n"


@dataclass
class Message:
    head: h11.Request
    body: bytes = b""
    trailers: list = field(default_factory=list)
    is_whole: bool = False


def cut(data, points):
    """The data in pieces, none of them empty. Any integers will do as points."""
    edges = sorted({0, len(data), *(point % (len(data) + 1) for point in points)})
    return [data[start:end] for start, end in pairwise(edges)]


def requests_in(data):
    """The requests that h11 finds in these bytes. Only the last may be unfinished."""
    found = []
    while data:
        server = h11.Connection(h11.SERVER, max_incomplete_event_size=1 << 20)
        server.receive_data(data)
        message = Message(server.next_event())
        assert isinstance(message.head, h11.Request), data
        found.append(message)
        while isinstance(event := server.next_event(), h11.Data):
            message.body += event.data
        if event is h11.NEED_DATA:
            break
        message.trailers, message.is_whole = list(event.headers), True
        data = server.trailing_data[0]
    return found


def host_of(head):
    return parse_authority(dict(head.headers)[b"host"].decode())


def check_request(data, points, tunnel=None):
    """Returns the request, if there is one."""
    head, request = _read_head(data, points, HttpRequestParser, lambda x: parse_request(x, tunnel))
    _check_remembering(data.partition(b"\r\n\r\n")[0] + b"\r\n\r\n", tunnel)
    if request is None or request.method == "CONNECT":
        return request
    assert tunnel is None or tunnel[:2] == (request.host, request.port)
    if request.other_host:  # the gate refuses it
        assert request.other_host != request.host
        return request

    body = b"0\r\n\r\n" if request.length == CHUNKED else bytes(min(request.length, 4096))
    (sent,) = requests_in(request.head() + body)
    assert sent.is_whole == (request.length <= 4096)
    assert sent.body == (b"" if request.length == CHUNKED else body)
    assert sent.head.method == head.partition(b" ")[0] == request.method.encode()
    assert sent.head.target == request.path
    assert request.path.startswith(b"/") or (request.method, request.path) == ("OPTIONS", b"*")
    host, port = host_of(sent.head)
    assert (host, port or (443 if request.tls else 80)) == (request.host, request.port)
    assert _passed_on(sent.head.headers) == _end_to_end(head)
    return request


def check_reply(data, points, request):
    head, reply = _read_head(data, points, HttpResponseParser, lambda x: parse_reply(x, request))
    if reply is None:
        return None
    client = h11.Connection(h11.CLIENT)
    fields = [("Host", "example.com"), *([("Upgrade", request.upgrade)] if request.upgrade else [])]
    client.send(h11.Request(method=request.method, target="/", headers=fields))
    client.send(h11.EndOfMessage())
    client.receive_data(reply.head + b"\r\n\r\n")
    seen = client.next_event()
    assert seen.status_code == reply.status == int(head[9:12])
    assert _passed_on(seen.headers) == _end_to_end(head)
    assert not (request.is_http10 and b"transfer-encoding" in dict(seen.headers))
    assert not (reply.keep_alive and reply.length == UNTIL_CLOSE)
    assert client.trailing_data[0] == b""
    if reply.status < 200 or reply.length > 4096:
        return reply

    if reply.length < 0:
        assert client.next_event() is h11.NEED_DATA
        client.receive_data(b"" if reply.ends_by_closing else b"0\r\n\r\n")
    elif reply.length:
        client.receive_data(bytes(reply.length))
        assert len(client.next_event().data) == reply.length
    assert isinstance(client.next_event(), h11.EndOfMessage)
    return reply


def check_chunked(data, points):
    """Returns the content, if the body is valid so far."""
    whole, split = _read_chunked(cut(data, [])), _read_chunked(cut(data, points))
    assert whole == split
    if whole is None:
        return None
    message, rest = whole
    assert message.is_whole == (rest is not None)
    assert not {name for name, _ in message.trailers} & (_REWRITTEN | _DROPPED)
    bare = ChunkedBody(unchunk=True)
    assert bare.feed(data) == message.body
    if rest is not None:
        assert data.endswith(rest)
        with suppress(h11.RemoteProtocolError):  # it need not take all that llhttp takes
            original, after = requests_in(_CHUNKED_HEAD + data[: len(data) - len(rest)] + _GET)
            assert (original.body, after.head.method) == (message.body, b"GET")
    return message.body


def check_opening(data, points):
    """Returns the protocol and the server name."""
    whole, split = _read_opening(cut(data, [])), _read_opening(cut(data, points))
    assert whole == split
    protocol, name = whole
    assert name is None or (protocol == "tls" and parse_host(name) == name)
    if protocol == "tls":
        for seen in _names_that_openssl_sees(data):
            assert (seen and parse_host(seen)) in (name, None)
    return whole


def check_host(text):
    """A name is refused with our own error, or has a normal form that is final."""
    for parse in (lambda x: (parse_host(x), None), parse_authority, parse_target):
        try:
            host, port = parse(text)
        except InvalidHost:
            continue
        assert 0 < len(host) <= 253
        assert set(host) <= set("abcdefghijklmnopqrstuvwxyz0123456789-_.:")
        assert port is None or 0 < port < 65536
        assert parse_host(host) == host
        assert parse_authority(format_authority(host, port)) == (host, port)


def check_pattern(text):
    try:
        pattern = parse_pattern(text)
    except InvalidPattern:
        return
    assert parse_pattern(pattern) == pattern
    base, match = base_of(pattern), PatternSet([pattern]).match
    assert parse_host(base) == base
    expected = (None, pattern) if pattern.startswith("*.") else (pattern, None)
    assert (match(base), match(f"a.{base}")) == expected
    assert match(f"a{base}") is None


def _read_head(data, points, parser_type, parse):
    """The first head and its meaning, which must not depend on how the bytes are cut up."""

    def read(pieces):
        reader = HeadReader(parser_type)
        try:
            for index, piece in enumerate(pieces):
                if whole := reader.feed(piece):
                    head, rest = whole
                    assert head + rest + b"".join(pieces[index + 1 :]) == data.lstrip(b"\r\n")
                    return head, parse(head)
        except BadMessage as problem:
            return problem.status, None
        return None, None

    outcome = read(cut(data, []))
    assert read(cut(data, points)) == outcome
    return outcome


def _check_remembering(head, tunnel):
    """A head means the same after one that differs only in its path, or in its whole target."""

    def meaning(parser, head):
        with suppress(BadMessage):
            return parser.parse(head)

    alone = meaning(RequestParser(tunnel), head)
    for pattern, target in [(rb" (\w+://[\w.:]*)?[^ ]*", rb" \1/a"), (rb" [^ ]*", b" /a")]:
        parser = RequestParser(tunnel)
        meaning(parser, re.sub(pattern, target, head, count=1))
        assert meaning(parser, head) == alone


def _end_to_end(head):
    """The fields of a head that a proxy passes on (RFC 9110, 7.6.1)."""
    lines = (line.partition(b":") for line in head.split(b"\r\n")[1:-2])
    fields = [(name.lower(), value.strip(b" \t")) for name, _, value in lines]
    options = b",".join(value for name, value in fields if name == b"connection").lower()
    hop_by_hop = _REWRITTEN | _DROPPED | {option.strip() for option in options.split(b",")}
    return [(name, value) for name, value in fields if name not in hop_by_hop]


def _passed_on(headers):
    return [(name, value) for name, value in headers if name not in _REWRITTEN]


def _read_chunked(pieces):
    """Our output as h11 reads it, and what followed the body. None if the body is refused."""
    body, output, rest = ChunkedBody(), b"", None
    try:
        for index, piece in enumerate(pieces):
            output += body.feed(piece)
            if body.rest is not None:
                rest = body.rest + b"".join(pieces[index + 1 :])
                break
    except BadMessage:
        return None
    (message,) = requests_in(_CHUNKED_HEAD + output)
    return message, rest


def _read_opening(pieces):
    opening, fed = Opening(), b""
    for piece in pieces:
        opening.feed(piece)
        fed += piece
        if opening.protocol:
            break
    assert opening.data == fed
    return opening.protocol, opening.server_name


@cache
def _tls_server():
    return ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)


def _names_that_openssl_sees(data):
    """One name or None; or nothing, if it rejects the hello before it gets that far."""
    names, incoming = [], ssl.MemoryBIO()
    _tls_server().sni_callback = lambda _, name, __: names.append(name)
    incoming.write(data)
    with suppress(ssl.SSLError):  # it has no certificate, so it always fails in the end
        _tls_server().wrap_bio(incoming, ssl.MemoryBIO(), server_side=True).do_handshake()
    return names
