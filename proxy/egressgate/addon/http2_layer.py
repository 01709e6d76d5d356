"""HTTP/2 in the engine, from end to end, for clients that offer nothing else (gRPC).

Each side may send only as fast as the other takes it: see `compat/paced.py`. A client's
connection lasts as long as the origin's: when that one ends or fails, the client is told to go.
"""

import h2.errors
import h2.events
from mitmproxy import http
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator, Layer
from mitmproxy.proxy.layers.http import HttpStream, SendHttp
from mitmproxy.proxy.layers.http._base import ReceiveHttp
from mitmproxy.proxy.layers.http._events import (
    RequestHeaders,
    RequestProtocolError,
    ResponseEndOfMessage,
    ResponseProtocolError,
)
from mitmproxy.proxy.layers.http._http2 import Http2Server, StreamState

from egressgate.addon.compat.http2 import Flush, PacedClient, Reset
from egressgate.addon.compat.paced import Farewell, PacedConnection
from egressgate.addon.http_layer import GatedLayer, GatedStream
from egressgate.addon.messages import Failure, to_block
from egressgate.addon.session import Passage, Session
from egressgate.wire.head import BadMessage
from egressgate.wire.http2_reply import http2_reply
from egressgate.wire.request import Inside, http2_request

MAX_FLOWS = 512  # a client may have 100 open, and others that it reset can still be waiting
MAX_WAITING_FRAMES = 64 * 1024  # windows count bytes, and a frame may have none
_MAX_CONNECTIONS = 8


class _Http2Server(Http2Server):
    h2_conn: PacedConnection

    def __init__(self, context: Context, session: Session) -> None:
        super().__init__(context)
        self.h2_conn = PacedConnection(self.h2_conf)
        self._session = session

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, Failure) and self._is_unanswered(event.stream_id):
            asked = event.request
            fields, body = http2_reply(event.reply, asked.data.method, asked.headers.fields)
            self.h2_conn.send_headers(event.stream_id, fields, end_stream=not body)
            if body:
                self.h2_conn.send_data(event.stream_id, body, end_stream=True)
        elif isinstance(event, Reset):
            if not self.is_closed(event.stream_id):
                self.h2_conn.reset_stream(event.stream_id, event.reason)
        elif not isinstance(event, Flush):
            yield from super()._handle_event(event)
            return
        yield commands.SendData(self.conn, self.h2_conn.data_to_send())

    def _is_unanswered(self, stream_id: int) -> bool:
        streams = self.h2_conn.streams
        return self.is_open_for_us(stream_id) and not streams[stream_id].state_machine.headers_sent

    def handle_h2_event(self, event: h2.events.Event) -> CommandGenerator[bool]:
        if isinstance(event, Farewell):  # it concerns only streams that we would open
            return False
        if isinstance(event, h2.events.StreamReset):  # or it is lost if one read also held the end
            self.streams.setdefault(event.stream_id, StreamState.HEADERS_RECEIVED)
        steps = super().handle_h2_event(event)
        if not isinstance(event, h2.events.RequestReceived):
            return (yield from steps)
        is_invalid = True
        for step in steps:
            if isinstance(step, ReceiveHttp) and isinstance(step.event, RequestHeaders):
                is_invalid = False
                self._session.passages[step.event.request] = self._passage(step.event.request)
            yield step
        return is_invalid

    def _passage(self, seen: http.Request) -> Passage:
        session, tunnel, data = self._session, self._session.tunnel, seen.data
        assert tunnel
        hosts = (value for name, value in seen.headers.fields if name.lower() == b"host")
        names = list(filter(None, (data.authority, *hosts)))
        seen.headers.pop("proxy-authorization", None)
        try:
            inside = Inside(tunnel.host, tunnel.port, tls=True)
            request = http2_request(data.method, data.scheme, data.path, names, inside)
        except BadMessage as problem:
            return Passage(session, None, session.gate.reject(session, problem))
        request.fields = to_block(seen.headers)
        return Passage(session, request)

    def protocol_error(
        self, message: str, error_code: int = h2.errors.ErrorCodes.PROTOCOL_ERROR
    ) -> CommandGenerator[None]:
        self._session.gate.reject(self._session, BadMessage("this is not valid HTTP/2"))
        yield from super().protocol_error(message, error_code)


class _Stream(GatedStream):
    _has_replied_early = False

    @property
    def _layer(self) -> Http2Layer:
        return next(x for x in self.context.layers if isinstance(x, Http2Layer))

    def state_wait_for_request_headers(self, event: RequestHeaders) -> CommandGenerator[None]:
        """The engine would keep a refusal until the request had ended, which a stream never may."""
        yield from super().state_wait_for_request_headers(event)
        if self.flow.response and self.client_state == self.state_consume_request_body:
            self.client_state = self.state_errored
            if refusal := self.passage.failure:
                asked, reply = self.flow.request, self.flow.response
                fields, body = http2_reply(refusal, asked.data.method, asked.headers.fields)
                reply.headers = http.Headers((a.encode(), b.encode()) for a, b in fields[1:])
                reply.raw_content = body
            yield from self.send_response()

    def make_server_connection(self) -> CommandGenerator[bool]:
        if self._layer.last_taken is not None:
            yield from self.handle_protocol_error(Reset(self.stream_id))
            return False
        if not (yield from super().make_server_connection()):
            return False
        if self.context.server.alpn == b"h2":
            return True
        yield commands.CloseConnection(self.context.server)
        yield from self.fail("http_protocol_error")
        return False

    def handle_protocol_error(
        self, event: RequestProtocolError | ResponseProtocolError
    ) -> CommandGenerator[None]:
        if self.server_state == self.state_done:  # a reset would drop what has yet to leave
            if self.flow.live:
                if isinstance(event, RequestProtocolError):
                    yield SendHttp(event, self.context.server)
                yield from self._end()
            return
        if isinstance(event, Reset) and (permit := self.passage.permit):  # the client gets no 502
            error = "http_response_incomplete" if permit.status else "connection_terminated"
            self.passage.close(error)
        yield from super().handle_protocol_error(event)

    def send_response(self, already_streamed: bool = False) -> CommandGenerator[None]:
        """A reply may end before its request (RFC 9113, 8.1). The engine would hold that end."""
        yield from super().send_response(already_streamed)
        if self.server_state != self.state_done or not self.flow.live:
            return
        if self.client_state == self.state_stream_request_body:
            self._has_replied_early = True
            yield SendHttp(ResponseEndOfMessage(self.stream_id), self.context.client)
        else:
            yield from self._end()

    def _end(self) -> CommandGenerator[None]:
        self.client_state = self.state_errored
        yield from self.flow_done()

    def flow_done(self) -> CommandGenerator[None]:
        for command in super().flow_done():
            if not (self._has_replied_early and isinstance(command, SendHttp)):
                yield command

    def state_done(self, _: object) -> CommandGenerator[None]:
        yield from ()


def _is_live(stream: HttpStream) -> bool:
    return stream.flow.live or stream._paused is not None


class Http2Layer(GatedLayer):
    stream_type = _Stream

    def __init__(self, context: Context, session: Session) -> None:
        super().__init__(context, session)
        self.connections[context.client] = self._server = _Http2Server(context.fork(), session)
        self.last_taken: int | None = None
        """Set once the client has been told to go."""
        self._has_started = self._is_closing = False

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if not self._has_started:  # bytes that came with the handshake overtake the start
            self._has_started = True
            yield from super()._handle_event(events.Start())
        if not isinstance(event, events.Start):
            yield from super()._handle_event(event)
        if self._is_closing or not self.context.client.connected:
            return
        origins = self._origins()
        yield from self._open_windows(origins)
        if self._is_flooded([origin for _, origin in origins]):
            problem = BadMessage("too many streams or frames are waiting")
            self.session.gate.reject(self.session, problem)
            yield from self._close(h2.errors.ErrorCodes.ENHANCE_YOUR_CALM)
        elif leaving := next((x for _, x in origins if x.last_taken is not None), None):
            yield from self._send_away(leaving)
        elif self.last_taken is None and self._is_spent():
            yield from self._send_away(None)

    def _send_away(self, origin: PacedClient | None) -> CommandGenerator[None]:
        """Clients retry the streams above a GOAWAY's last, so it leaves out all that it can."""
        server = self._server.h2_conn
        last = server.highest_inbound_stream_id if self.last_taken is None else self.last_taken
        while origin and (stream := self.streams.get(last)) and not origin.has_taken(last):
            earlier = stream.flow.server_conn
            if earlier.timestamp_start and earlier is not origin.conn:
                break
            last = max(last - 2, 0)
        if last != self.last_taken:
            self.last_taken = last
            server.say_farewell(last)
            yield from self.event_to_child(self._server, Flush())

    def event_to_child(self, child: Layer, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, RequestProtocolError) and isinstance(child, _Stream):
            child.passage.abandon()
        return super().event_to_child(child, event)

    def _origins(self) -> list[tuple[Layer, PacedClient]]:
        """Each live connection to the origin: its TLS layer, and the HTTP/2 within that."""
        found = []
        for connection, layer in list(self.connections.items()):
            inner = getattr(getattr(layer, "child_layer", None), "child_layer", None)
            if isinstance(inner, PacedClient) and connection.connected:
                found.append((layer, inner))
        return found

    def _is_spent(self) -> bool:
        """The engine keeps each dead connection, and gives its failure to every later request.

        Replies go first where they can, since some clients read nothing after a GOAWAY.
        """
        if all(x.connected or x in self.waiting_for_establishment for x in self.connections):
            return False
        is_busy = self._server.h2_conn.stream_buffers or any(map(_is_live, self.streams.values()))
        return not is_busy or len(self.connections) > _MAX_CONNECTIONS

    def _open_windows(self, origins: list[tuple[Layer, PacedClient]]) -> CommandGenerator[None]:
        server = self._server.h2_conn

        def is_paused(flow: int) -> bool:
            return flow in self.streams and self.streams[flow]._paused is not None

        server.stop_uploads(lambda x: x in self.streams and _is_live(self.streams[x]))
        if server.release(lambda x: is_paused(x) or any(y.holds(x) for _, y in origins)):
            yield from self.event_to_child(self._server, Flush())
        for layer, origin in origins:
            origin.forget_ended(self.streams.__contains__)
            if origin.release(lambda x: is_paused(x) or bool(server.stream_buffers.get(x))):
                yield from self.event_to_child(layer, Flush())

    def _is_flooded(self, origins: list[PacedClient]) -> bool:
        if len(self.streams) > MAX_FLOWS:  # the engine keeps some that have ended
            self.streams = {key: x for key, x in self.streams.items() if _is_live(x)}
        if len(self._server.streams) > MAX_FLOWS:
            states = self._server.streams.items()
            self._server.streams = {key: x for key, x in states if not self._server.is_closed(key)}
        held = self._server.h2_conn.held
        frames = sum(len(self.streams[x]._paused_event_queue) for x in held if x in self.streams)
        frames += sum(len(queue) for x in origins for queue in x.stream_queue.values())
        return len(self.streams) > MAX_FLOWS or frames > MAX_WAITING_FRAMES

    def _close(self, code: h2.errors.ErrorCodes) -> CommandGenerator[None]:
        self._is_closing = True
        self._server.h2_conn.close_connection(code)
        yield from self.event_to_child(self._server, Flush())
        yield commands.CloseConnection(self.context.client)
