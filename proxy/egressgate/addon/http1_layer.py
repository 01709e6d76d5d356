"""HTTP/1 in the engine, with heads read by our parser.

The engine's own parser loses what the gate has to see (a port of 0, brackets round a name), and
answers some requests without calling any hook.
"""

from httptools import HttpRequestParser
from mitmproxy import http
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator, Layer
from mitmproxy.proxy.layers.http import SendHttp
from mitmproxy.proxy.layers.http._base import HttpEvent, ReceiveHttp
from mitmproxy.proxy.layers.http._events import RequestHeaders, ResponseEndOfMessage
from mitmproxy.proxy.layers.http._http1 import Http1Server, make_body_reader

from egressgate.addon.decline_layer import DeclineLayer
from egressgate.addon.http2_layer import Http2Layer
from egressgate.addon.http_layer import GatedLayer, GatedStream
from egressgate.addon.messages import Failure, to_engine, to_response
from egressgate.addon.session import Passage, Session
from egressgate.addon.tunnel_layer import RelayLayer, TunnelLayer
from egressgate.gate.refusal import Refusal
from egressgate.wire.head import CHUNKED, BadMessage, HeadReader
from egressgate.wire.request import Inside, parse_request


class _Http1Server(Http1Server):
    def __init__(self, context: Context, session: Session) -> None:
        super().__init__(context)
        self._session = session
        self._heads = HeadReader(HttpRequestParser)
        tunnel = session.tunnel
        self._inside = Inside(tunnel.host, tunnel.port, context.server.tls) if tunnel else None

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
            request = parse_request(whole[0], self._inside)
        except BadMessage as problem:
            yield from self._answer_and_close(session.gate.reject(session, problem))
            return
        self.buf += whole[1]
        self.request = to_engine(request)
        session.passages[self.request] = Passage(session, request)
        yield ReceiveHttp(RequestHeaders(self.stream_id, self.request, request.length == 0))
        self.body_reader = make_body_reader(None if request.length == CHUNKED else request.length)
        self.state = self.read_body
        yield from self.read_body(event)

    def send(self, event: HttpEvent) -> CommandGenerator[None]:
        has_answered = self.response and self.response.status_code != 100
        if isinstance(event, Failure) and not has_answered:
            yield from self._answer_and_close(event.reply)
        else:
            yield from super().send(event)

    def _answer_and_close(self, refusal: Refusal) -> CommandGenerator[None]:
        method = self.request.method if self.request else None
        yield commands.SendData(self.conn, refusal.to_bytes(method))
        yield commands.CloseConnection(self.conn)
        self.state = self.done


class _Stream(GatedStream):
    def handle_connect_regular(self) -> CommandGenerator[None]:
        passage, gate = self.passage, self.session.gate
        assert passage.request
        host, refusal = passage.request.host, passage.failure
        if not self.flow.response:
            yield from self._open_tunnel()
        elif refusal and gate.tells_inside(passage.request, refusal):
            self.flow.response = None
            self.child_layer = DeclineLayer(self.context, self.session, host, refusal)
        yield from self.handle_connect_finish()  # type: ignore[no-untyped-call]

    def _open_tunnel(self) -> CommandGenerator[None]:
        """Dial before the 200, so that a failure can still be a 502."""
        session, passage, permit = self.session, self.passage, self.passage.permit
        if permit and session.gate.opens_tls(permit):
            is_connected = session.spare is not None
        else:
            is_connected = not (yield commands.OpenConnection(self.context.server))
        if is_connected and permit:
            session.tunnel = permit
            self.child_layer = TunnelLayer(self.context, session, self._inner_layer)
            return
        passage.fail(session.origin_error or "destination_unavailable")
        failure = passage.failure
        self.flow.response = to_response(failure, None) if failure else http.Response.make(503)

    def flow_done(self) -> CommandGenerator[None]:
        """Relay an upgraded connection as bytes. The engine would hold and keep each message."""
        permit = self.passage.permit
        if not (permit and permit.status == 101):
            yield from super().flow_done()
            return
        self.flow.websocket, self.flow.live = None, False
        self.child_layer = RelayLayer(self.context, permit)
        self._handle_event = self.passthrough
        yield from self.child_layer.handle_event(events.Start())
        yield SendHttp(ResponseEndOfMessage(self.stream_id), self.context.client)

    def _inner_layer(self, context: Context) -> Layer:
        layer_type = Http2Layer if context.client.alpn == b"h2" else Http1Layer
        return layer_type(context, self.session)


class Http1Layer(GatedLayer):
    stream_type = _Stream

    def __init__(self, context: Context, session: Session) -> None:
        super().__init__(context, session)
        self.connections[context.client] = _Http1Server(context.fork(), session)
