"""mitmproxy's HTTP layer, going nowhere without a permit. HTTP/1 and HTTP/2 each build on it."""

from functools import cached_property

from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator, Layer
from mitmproxy.proxy.layers.http import HttpLayer, HTTPMode, HttpStream
from mitmproxy.proxy.layers.http._base import HttpEvent
from mitmproxy.proxy.layers.http._events import (
    ErrorCode,
    RequestData,
    RequestHeaders,
    RequestProtocolError,
    ResponseHeaders,
    ResponseProtocolError,
)

from egressgate.addon.border import Border
from egressgate.addon.messages import Failure
from egressgate.addon.session import Passage, Session
from egressgate.wire.head import BadMessage


class GatedStream(HttpStream):
    passage: Passage

    def __init__(self, context: Context, stream_id: int, session: Session) -> None:
        super().__init__(context, stream_id)
        self.session = session
        self.is_given_up = False

    @cached_property
    def border(self) -> Border | None:
        """Only for a request that has its permit."""
        permit = self.passage.permit
        return Border(self.passage) if permit and (permit.swap or self.passage.upstream) else None

    def state_wait_for_request_headers(self, event: RequestHeaders) -> CommandGenerator[None]:
        self.passage = self.session.passages[event.request]
        yield from super().state_wait_for_request_headers(event)

    def state_consume_request_body(self, event: events.Event) -> CommandGenerator[None]:
        if not isinstance(event, RequestData):  # only a refused request comes here; drop its body
            yield from super().state_consume_request_body(event)

    def make_server_connection(self) -> CommandGenerator[bool]:
        """A hook that raised, or another addon that changed the target, gets no connection."""
        request, asked = self.flow.request, self.passage.request
        target = request.host, request.port, request.scheme == "https"
        if self.passage.is_open and asked and target == (asked.host, asked.port, asked.tls):
            return (yield from super().make_server_connection())
        yield from self.fail("proxy_internal_error")
        return False

    def flow_done(self) -> CommandGenerator[None]:
        if self.passage.is_answered:
            self.passage.close()
        yield from super().flow_done()

    def fail(self, error: str) -> CommandGenerator[None]:
        self.passage.fail(error)
        event = ResponseProtocolError(self.stream_id, error, ErrorCode.CONNECT_FAILED)
        yield from self.handle_protocol_error(event)


class GatedLayer(HttpLayer):
    stream_type: type[GatedStream]

    def __init__(self, context: Context, session: Session) -> None:
        super().__init__(context, HTTPMode.transparent if session.tunnel else HTTPMode.regular)
        self.session = session
        self._has_secrets = False

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        """The engine's messages and exceptions quote what it sends and receives."""
        try:
            for command in super()._handle_event(event):
                if not (self._has_secrets and isinstance(command, commands.Log)):
                    yield command
        except Exception as error:
            if not self._has_secrets:
                raise
            blank = RuntimeError(f"{type(error).__name__}, whose text could hold a secret")
            raise blank.with_traceback(error.__traceback__) from None

    def make_stream(self, stream_id: int) -> CommandGenerator[None]:
        self.streams[stream_id] = self.stream_type(self.context.fork(), stream_id, self.session)
        yield from self.event_to_child(self.streams[stream_id], events.Start())

    def event_to_child(self, child: Layer, event: events.Event) -> CommandGenerator[None]:
        """All that passes between a flow and its two connections comes through here."""
        stream = self.streams.get(event.stream_id) if isinstance(event, HttpEvent) else None
        if not (isinstance(stream, GatedStream) and isinstance(event, HttpEvent)):
            return super().event_to_child(child, event)
        if child is self.connections[self.context.client]:
            if type(event) is ResponseProtocolError and stream.passage.failure:
                event = Failure(event, stream.passage.failure, stream.flow.request)
            return super().event_to_child(child, event)
        if self._has_secrets and isinstance(event, ResponseProtocolError):
            event.message = "the origin's reply failed"  # it is kept in the flow
        is_inward = type(event).__name__.startswith("Response")
        is_error = isinstance(event, RequestProtocolError | ResponseProtocolError)
        if is_error or (child is stream) != is_inward or not stream.border:
            return super().event_to_child(child, event)
        return self._cross(stream, stream.border, child, event)

    def _cross(
        self, stream: GatedStream, border: Border, child: Layer, event: HttpEvent
    ) -> CommandGenerator[None]:
        self._has_secrets = True
        if stream.is_given_up:
            return
        origin = stream.context.server
        is_reply = isinstance(event, ResponseHeaders) and event.response
        if is_reply and is_reply.status_code == 407 and stream.passage.upstream:
            yield from self._give_up(stream, "upstream_proxy_login_failed")
            return
        try:
            replacements = list(border.inward(event) if child is stream else border.outward(event))
        except BadMessage:
            yield from self._give_up(stream, "http_response_content_coding")
            return
        if replacements and isinstance(replacements[0], RequestHeaders) and not origin.connected:
            yield from self._give_up(stream, "connection_terminated")  # while the head was held
            return
        for replacement in replacements:
            yield from super().event_to_child(child, replacement)

    def _give_up(self, stream: GatedStream, error: str) -> CommandGenerator[None]:
        stream.is_given_up = True
        if stream.passage.permit and stream.passage.permit.status:
            stream.passage.close(error)
        else:
            stream.passage.fail(error)
        if (origin := stream.context.server).connected:
            cancel = RequestProtocolError(stream.stream_id, error, ErrorCode.CANCEL)
            yield from self.event_to_child(self.connections[origin], cancel)
        failure = ResponseProtocolError(stream.stream_id, error, ErrorCode.GENERIC_SERVER_ERROR)
        yield from self.event_to_child(stream, failure)
