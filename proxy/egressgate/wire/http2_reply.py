"""One of the proxy's own replies, in HTTP/2."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from egressgate.wire.own_reply import OwnReply

# As gRPC's clients map HTTP's statuses: INTERNAL, PERMISSION_DENIED, and otherwise UNAVAILABLE.
_GRPC_CODES = {400: "13", 403: "7"}
_GRPC_UNAVAILABLE = "14"
_GRPC_UNESCAPED = bytes(range(0x20, 0x7F)).replace(b"%", b"")
_GRPC = re.compile(rb"content-type:[ \t]*application/grpc(?![-\w])", re.IGNORECASE)


def http2_reply(
    reply: OwnReply, method: bytes, asked: Iterable[tuple[bytes, bytes]]
) -> tuple[list[tuple[str, str]], bytes]:
    """The fields, `:status` first, and the body. A gRPC client shows no body, only a message."""
    fields = reply.http2_fields()
    if not any(_GRPC.match(b"%b:%b" % field) for field in asked):
        return fields, b"" if method == b"HEAD" else reply.body
    return [
        *(field for field in fields if not field[0].startswith("content-")),
        ("content-type", "application/grpc"),
        ("grpc-status", _GRPC_CODES.get(reply.status, _GRPC_UNAVAILABLE)),
        ("grpc-message", quote(reply.body.strip(), _GRPC_UNESCAPED)),
    ], b""
