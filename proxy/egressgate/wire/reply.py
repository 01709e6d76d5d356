"""A reply head: how its body ends, and what may be passed back."""

import re

from httptools import HttpResponseParser
from msgspec import Struct

from egressgate.wire.head import (
    CHUNKED,
    UNTIL_CLOSE,
    BadMessage,
    body_length,
    check_syntax,
    split_fields,
)
from egressgate.wire.request import Request

_LINE = re.compile(rb"HTTP/1\.([01]) ([1-9][0-9][0-9])(?: [\t -~\x80-\xff]*)?\r\n")  # RFC 9112, 4


class Reply(Struct, gc=False):
    status: int
    head: bytes
    """The status line and the fields for the client, with no line end after the last."""
    length: int
    """How the origin frames the body."""
    keep_alive: bool
    ends_by_closing: bool
    """Whether the client can tell the body's end only by the connection's."""
    options: frozenset[bytes]
    """Those of its `Connection` field."""


def parse_reply(head: bytes, request: Request) -> Reply:
    """Parse a whole head that answers this request. Raises `BadMessage`."""
    check_syntax(HttpResponseParser(None), head)
    line = _LINE.match(head)
    if line is None:
        raise BadMessage("the status line is not HTTP/1.0 or HTTP/1.1")
    is_http10, status = line[1] == b"0", int(line[2])
    rest, ours, options = split_fields(head[8:-4])
    length = body_length(ours, is_http10, UNTIL_CLOSE)

    if status == 101:
        protocol = ours.get(b"upgrade", b"")
        if not request.upgrade or protocol.lower() not in _tokens(request.upgrade):
            raise BadMessage("the origin switched to a protocol that was not offered")
        rest += b"\r\nConnection: Upgrade\r\nUpgrade: " + protocol
    if status < 200 or status == 204:  # RFC 9110, 8.6 and RFC 9112, 6.1: no framing fields either
        length = 0
    elif length >= 0:
        rest += b"\r\nContent-Length: %d" % length
    elif length == CHUNKED and not request.is_http10:
        rest += b"\r\nTransfer-Encoding: chunked"
    if status == 304 or request.method == "HEAD":  # RFC 9112, 6.3
        length = 0
    return Reply(
        status,
        b"HTTP/1.1" + rest,
        length,
        length != UNTIL_CLOSE and not is_http10 and b"close" not in options,
        length == UNTIL_CLOSE or (length == CHUNKED and request.is_http10),
        options,
    )


def _tokens(value: bytes) -> list[bytes]:
    return [token.strip() for token in value.lower().split(b",")]
