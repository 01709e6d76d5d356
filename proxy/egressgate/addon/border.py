"""Secrets go in and come out between a flow and its origin, so no flow ever holds one.

Other addons, mitmweb's pages and saved flows all see what the sandbox sees.
"""

from collections.abc import Iterable, Iterator
from copy import copy

from mitmproxy import http
from mitmproxy.proxy.layers.http import _events as events
from mitmproxy.proxy.layers.http._base import HttpEvent
from msgspec.structs import replace

from egressgate.addon.messages import to_block, to_headers
from egressgate.addon.session import Passage
from egressgate.wire.head import UNTIL_CLOSE, BadMessage
from egressgate.wire.secrets.keyring import stays_sized
from egressgate.wire.secrets.replace import Filter, cost_of
from egressgate.wire.secrets.scrub import Scrub, scrub_for

# The engine takes all of a filter's output at once, so a body may grow only so far.
FREE_GROWTH = 4 * 1024 * 1024
MAX_GROWTH = 16


class _Body:
    """One message's body on its way through a filter. A collected one holds back its head."""

    def __init__(
        self,
        through: Filter,
        data_event: type[events.RequestData | events.ResponseData],
        held: tuple[HttpEvent, http.Message] | None,
    ) -> None:
        self._filter = through
        self._data_event = data_event
        self._held = held
        self._output = bytearray()
        self._allowance = FREE_GROWTH

    def follow(self, event: HttpEvent) -> Iterator[HttpEvent]:
        if isinstance(event, self._data_event):
            self._allowance += MAX_GROWTH * len(event.data)
            self._take(self._filter.feed(event.data))
            if not self._held:
                yield from self._release(event)
            return
        self._take(self._filter.end())
        if self._held:
            (head, message), self._held = self._held, None
            message.headers["content-length"] = str(len(self._output))
            yield head
        yield from self._release(event)
        yield event

    def _take(self, pieces: Iterable[bytes]) -> None:
        for piece in pieces:
            self._output += piece
            self._allowance -= cost_of(piece)
            if self._allowance < 0:
                raise BadMessage("the body grows too much")
        self._allowance = min(self._allowance, FREE_GROWTH)

    def _release(self, event: HttpEvent) -> Iterator[HttpEvent]:
        if output := bytes(self._output):
            self._output.clear()
            yield self._data_event(event.stream_id, output)


class Border:
    """Both methods give the events to pass on in place of one. They may raise `BadMessage`."""

    def __init__(self, passage: Passage) -> None:
        assert passage.permit
        assert passage.request
        self._request = passage.request
        self._swap = passage.permit.swap
        self._upstream = passage.upstream
        self._scrub: Scrub | None = None
        self._up: _Body | None = None
        self._down: _Body | None = None

    def outward(self, event: HttpEvent) -> Iterable[HttpEvent]:
        if not isinstance(event, events.RequestHeaders):
            return self._up.follow(event) if self._up else [event]
        request, swap = _twin(event.request), self._swap
        event = events.RequestHeaders(event.stream_id, request, event.end_stream)
        fields = to_block(request.headers)
        fields = swap.request_fields(fields) if swap else fields
        if self._upstream:
            addressed = replace(self._request, fields=fields, path=request.data.path)
            addressed.address_to_proxy(self._upstream.field)
            fields, request.data.path = addressed.fields, addressed.path
        request.headers = to_headers(fields)
        if request.is_http2:
            request.headers.fields = tuple((a.lower(), b) for a, b in request.headers.fields)
        if swap and not event.end_stream and (through := swap.request_body(fields)):
            collect = stays_sized(_length(request))
            self._up = _Body(through, events.RequestData, (event, request) if collect else None)
            if collect:
                return []
            _unsize(request, may_chunk=True)
        return [event]

    def inward(self, event: HttpEvent) -> Iterable[HttpEvent]:
        if isinstance(event, events.ResponseHeaders):
            return self._reply_head(event)
        if self._scrub and isinstance(event, events.ResponseTrailers):
            event.trailers = to_headers(self._scrub.fields(to_block(event.trailers)))
        return self._down.follow(event) if self._down else [event]

    def _reply_head(self, event: events.ResponseHeaders) -> Iterable[HttpEvent]:
        request, status = self._request, event.response.status_code
        scrub = self._scrub = scrub_for(self._swap, self._upstream, request.method, status)
        if scrub is None:
            return [event]
        reply = event.response = _twin(event.response)
        reply.data.reason = scrub.fields(reply.data.reason)
        fields, collect = scrub.fields(to_block(reply.headers)), False
        through = scrub.upgraded(is_websocket=request.is_for_websocket) if status == 101 else None
        has_body = not event.end_stream and request.method != "HEAD"
        if has_body:
            fields, through, collect = scrub.body(fields, _length(reply))
        reply.headers = to_headers(fields)
        if through:
            self._down = _Body(through, events.ResponseData, (event, reply) if collect else None)
        if has_body and not collect:
            _unsize(reply, may_chunk=reply.is_http11 and not request.is_http10)
        return [] if collect else [event]


def _twin[M: http.Message](message: M) -> M:
    twin = copy(message)
    twin.data = copy(message.data)
    return twin


def _length(message: http.Message) -> int:
    """The engine has yet to check a reply's fields."""
    length = message.headers.get("content-length", "")
    return int(length) if length.isdecimal() and len(length) < 19 else UNTIL_CLOSE


def _unsize(message: http.Message, *, may_chunk: bool) -> None:
    if message.headers.pop("content-length", None) and may_chunk and not message.is_http2:
        message.headers["Transfer-Encoding"] = "chunked"
        message.http_version = "HTTP/1.1"
