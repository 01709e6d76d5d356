"""mitmproxy's HTTP layer, reading heads with our parser and going nowhere without a permit.

The engine's own parser loses what the gate has to see (a port of 0, brackets round a name), and
answers some requests without calling any hook.
"""

import time
from collections.abc import Callable

from httptools import HttpRequestParser
from mitmproxy import http
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator, Layer
from mitmproxy.proxy.layers.http import HttpLayer, HTTPMode, HttpStream, SendHttp
from mitmproxy.proxy.layers.http._base import HttpEvent, ReceiveHttp
from mitmproxy.proxy.layers.http._events import (
    ErrorCode,
    RequestData,
    RequestHeaders,
    ResponseEndOfMessage,
    ResponseProtocolError,
)
from mitmproxy.proxy.layers.http._http1 import Http1Server, make_body_reader

from egressgate.addon.session import Session
from egressgate.addon.tunnel_layer import RelayLayer, TunnelLayer
from egressgate.gate.refusal import Refusal
from egressgate.rules.host import format_authority
from egressgate.wire.head import CHUNKED, BadMessage, HeadReader
from egressgate.wire.request import Request, parse_request


def to_response(refusal: Refusal, request: Request | None) -> http.Response:
    response = http.Response.make(refusal.status, refusal.body, dict(refusal.fields))
    response.reason = refusal.phrase
    if request and request.method == "HEAD":
        response.raw_content = b""
    if not (request and request.keep_alive):
        response.headers["Connection"] = "close"
    return response


class GatedHttpLayer(HttpLayer):
    def __init__(self, context: Context, session: Session) -> None:
        super().__init__(context, HTTPMode.transparent if session.tunnel else HTTPMode.regular)
        self.session = session
        self.connections[context.client] = _Http1Server(context.fork(), session)

    def make_stream(self, stream_id: int) -> CommandGenerator[None]:
        self.streams[stream_id] = _Stream(self.context.fork(), stream_id, self.session)
        yield from self.event_to_child(self.streams[stream_id], events.Start())


class _Http1Server(Http1Server):
    def __init__(self, context: Context, session: Session) -> None:
        super().__init__(context)
        self._session = session
        self._heads = HeadReader(HttpRequestParser)

    def read_headers(self, event: events.ConnectionEvent) -> CommandGenerator[None]:
        session = self._session
        if not isinstance(event, events.DataReceived):
            yield from super().read_headers(event)
            return
        if session.turned_away:
            yield from self._answer_and_close(session.turned_away)
            return
        try:
            whole = self._heads.feed(bytes(self.buf.maybe_extract_at_most(len(self.buf)) or b""))
            if whole is None:
                return
            tunnel = session.tunnel
            request = parse_request(whole[0], (tunnel.host, tunnel.port) if tunnel else None)
        except BadMessage as problem:
            yield from self._answer_and_close(session.gate.reject(session, problem))
            return
        self.buf += whole[1]
        session.request, session.permit = request, None
        self.request = _to_engine(request)
        yield ReceiveHttp(RequestHeaders(self.stream_id, self.request, request.length == 0))
        self.body_reader = make_body_reader(None if request.length == CHUNKED else request.length)
        self.state = self.read_body
        yield from self.read_body(event)

    def send(self, event: HttpEvent) -> CommandGenerator[None]:
        has_answered = self.response and self.response.status_code != 100
        if isinstance(event, ResponseProtocolError) and self._session.failure and not has_answered:
            yield from self._answer_and_close(self._session.failure)
        else:
            yield from super().send(event)

    def _answer_and_close(self, refusal: Refusal) -> CommandGenerator[None]:
        method = self.request.method if self.request else None
        yield commands.SendData(self.conn, refusal.to_bytes(method))
        yield commands.CloseConnection(self.conn)
        self.state = self.done


class _Stream(HttpStream):
    _handle_event: Callable[[events.Event], CommandGenerator[None]]

    def __init__(self, context: Context, stream_id: int, session: Session) -> None:
        super().__init__(context, stream_id)
        self._session = session

    def state_consume_request_body(self, event: events.Event) -> CommandGenerator[None]:
        if not isinstance(event, RequestData):  # only a refused request comes here; drop its body
            yield from super().state_consume_request_body(event)

    def make_server_connection(self) -> CommandGenerator[bool]:
        """A hook that raised, or another addon that changed the target, gets no connection."""
        if self._session.permit_for((self.flow.request.host, self.flow.request.port)):
            return (yield from super().make_server_connection())
        self._session.fail("proxy_internal_error")
        error = ResponseProtocolError(self.stream_id, "not allowed", ErrorCode.CONNECT_FAILED)
        yield from self.handle_protocol_error(error)
        return False

    def handle_connect_regular(self) -> CommandGenerator[None]:
        """Dial before the 200, so that a failure can still be a 502."""
        session = self._session
        if not self.flow.response:
            error = yield commands.OpenConnection(self.context.server)
            if error or session.permit is None:
                session.fail("destination_unavailable")
                self.flow.response = (
                    to_response(session.failure, None)
                    if session.failure
                    else http.Response.make(503)
                )
            else:
                session.tunnel = session.permit
                self.child_layer = TunnelLayer(
                    self.context, session.gate, session.tunnel, self._inner_layer
                )
        yield from self.handle_connect_finish()  # type: ignore[no-untyped-call]

    def flow_done(self) -> CommandGenerator[None]:
        """Relay an upgraded connection as bytes. The engine would hold and keep each message."""
        permit = self._session.permit
        if not (permit and permit.status == 101):
            yield from super().flow_done()
            return
        self.flow.websocket, self.flow.live = None, False
        self.child_layer = RelayLayer(self.context, permit)
        self._handle_event = self.passthrough
        yield from self.child_layer.handle_event(events.Start())
        yield SendHttp(ResponseEndOfMessage(self.stream_id), self.context.client)

    def _inner_layer(self, context: Context) -> Layer:
        return GatedHttpLayer(context, self._session)


def _to_engine(request: Request) -> http.Request:
    is_connect = request.method == "CONNECT"
    lines = request.fields.split(b"\r\n")[1:]
    fields = [(name, value.strip()) for name, _, value in (x.partition(b":") for x in lines)]
    if not request.keep_alive:
        fields.append((b"Connection", b"close"))
    return http.Request(
        host=request.host,
        port=request.port,
        method=request.method.encode(),
        scheme=b"" if is_connect else b"https" if request.tls else b"http",
        authority=format_authority(request.host, request.port).encode() if is_connect else b"",
        path=request.path,
        http_version=b"HTTP/1.0" if request.is_http10 else b"HTTP/1.1",
        headers=tuple(fields),
        content=None,
        trailers=None,
        timestamp_start=time.time(),
        timestamp_end=None,
    )
