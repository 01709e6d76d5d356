"""Between our messages and the engine's."""

import time

from mitmproxy import http
from mitmproxy.proxy.layers.http._events import ResponseProtocolError

from egressgate.gate.refusal import Refusal
from egressgate.rules.host import format_authority
from egressgate.wire.request import Request


class Failure(ResponseProtocolError):
    """An error for a client that has had no reply yet, and is to get this one."""

    def __init__(self, event: ResponseProtocolError, reply: Refusal, request: http.Request) -> None:
        super().__init__(event.stream_id, event.message, event.code)
        self.reply = reply
        self.request = request


def to_block(headers: http.Headers) -> bytes:
    return b"".join(b"\r\n%b: %b" % field for field in headers.fields)


def to_headers(block: bytes) -> http.Headers:
    lines = (line.partition(b":") for line in block.split(b"\r\n")[1:])
    return http.Headers([(name, value.strip()) for name, _, value in lines])


def to_response(refusal: Refusal, request: Request | None) -> http.Response:
    response = http.Response.make(refusal.status, refusal.body, dict(refusal.fields))
    response.reason = refusal.phrase
    if request and request.method == "HEAD":
        response.raw_content = b""
    if not (request and request.keep_alive):
        response.headers["Connection"] = "close"
    return response


def to_engine(request: Request) -> http.Request:
    is_connect = request.method == "CONNECT"
    closing = b"" if request.keep_alive else b"\r\nConnection: close"
    return http.Request(
        host=request.host,
        port=request.port,
        method=request.method.encode(),
        scheme=b"" if is_connect else b"https" if request.tls else b"http",
        authority=format_authority(request.host, request.port).encode() if is_connect else b"",
        path=request.path,
        http_version=b"HTTP/1.0" if request.is_http10 else b"HTTP/1.1",
        headers=to_headers(request.fields + closing),
        content=None,
        trailers=None,
        timestamp_start=time.time(),
        timestamp_end=None,
    )
