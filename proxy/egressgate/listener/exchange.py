"""One request and its reply, streamed in both directions at once (RFC 9110 and 9112).

It knows its two peers only as `Stream`s, so either may be plain or TLS.
"""

import ssl
from typing import TYPE_CHECKING

from httptools import HttpResponseParser

from egressgate.gate.permit import Permit
from egressgate.gate.refusal import refusal
from egressgate.listener.job import Job
from egressgate.listener.pump import Ending, Pump
from egressgate.listener.relay import Relay
from egressgate.net.dial import DIAL_SECONDS
from egressgate.net.sockets import Socket
from egressgate.net.stream import Stream, ignore
from egressgate.net.tls import TlsStream
from egressgate.net.tls_session import TlsSession
from egressgate.wire.chunked import ChunkedBody
from egressgate.wire.head import CHUNKED, UNTIL_CLOSE, BadMessage, HeadReader, values_of, without
from egressgate.wire.reply import Reply, parse_reply
from egressgate.wire.request import Request
from egressgate.wire.secrets.body import FilteredBody
from egressgate.wire.secrets.keyring import stays_sized
from egressgate.wire.secrets.scrub import Scrub, scrub_for

if TYPE_CHECKING:
    from egressgate.listener.connection import Connection

_IDEMPOTENT = frozenset({"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"})  # RFC 9110, 9.2.2
# A client that has shut its side may be waiting, or gone. If the reply is this slow in coming, the
# origin is told, and decides as it would without a proxy.
_HALF_CLOSE_SECONDS = 1


class Exchange(Job):
    __slots__ = (
        "_download",
        "_heads",
        "_is_last",
        "_is_replied",
        "_is_sent",
        "_may_retry",
        "_reply",
        "_request",
        "_upload",
        "_upstream",
    )

    def __init__(self, connection: Connection, permit: Permit, request: Request) -> None:
        super().__init__(connection, permit, request.method)
        self._request = request
        self._heads = HeadReader(HttpResponseParser)
        self._reply: Reply | None = None
        self._upload: Pump | None = None
        self._download: Pump | None = None
        self._is_sent = self._is_replied = self._may_retry = False
        self._is_last = not request.keep_alive
        upstream = connection.listener.upstream
        self._upstream = upstream if upstream and not self._needs_tunnel else None
        """The proxy that this request is addressed to."""

    @property
    def has_answered(self) -> bool:
        return self._reply is not None

    @property
    def end_would_pass_for_whole(self) -> bool:
        return self._reply is not None and self._reply.ends_by_closing and not self._is_replied

    def start(self) -> None:
        request, origins = self._request, self.connection.origins
        if self._upstream:
            request.address_to_proxy(self._upstream.field)
        if origin := origins.take(request.host, request.port, request.tls):
            # The origin may be closing this connection just now (RFC 9112, 9.3.1).
            self._may_retry = not request.length and request.method in _IDEMPOTENT
            self.permit.address = origin.address
            self._send(origin)
        elif self.permit.tunnel and (origin := origins.take(request.host, request.port, False)):
            self.permit.address = origin.address
            self._may_retry = True  # it was dialled for the CONNECT, and may have idled too long
            self._secure(origin)
        else:
            self.dial(is_tunnel=self._needs_tunnel)

    @property
    def _needs_tunnel(self) -> bool:
        return self._request.tls or self.permit.tunnel is not None

    def connected(self, sock: Socket, address: str) -> None:
        origin = Stream(sock, address, self.connection, ignore)
        if self._request.tls:
            self._secure(origin)
        else:
            self._send(origin)

    def _secure(self, plain: Stream) -> None:
        self.connection.set_deadline(DIAL_SECONDS)
        session = TlsSession(self.connection.listener.origin_tls, self._request.host)
        self.origin = origin = TlsStream(plain, session)
        origin.shake(b"", self._secured)

    def stop(self, error: str | None) -> None:
        self._upload = self._download = None  # they lead back here
        super().stop(error)

    def client_ended(self) -> None:
        if self._is_sent:
            self.connection.set_deadline(_HALF_CLOSE_SECONDS)

    def deadline_passed(self) -> None:
        if not self._is_sent:
            self.fail("connection_timeout")  # in the TLS handshake
        elif self.origin and self.origin.is_drained and self.connection.is_silent:
            self._may_retry = False
            self.origin.shut()
        else:
            self.client_ended()

    def _secured(self, error: OSError | None) -> None:
        assert self.origin
        self.connection.clear_deadline()
        if isinstance(error, ssl.SSLCertVerificationError):
            self.fail("tls_certificate_error")
        elif isinstance(error, ConnectionError) and self._may_retry:
            self._origin_ended(self.origin)
        elif error:
            self.fail("tls_protocol_error")
        else:
            self._may_retry = False
            self._send(self.origin)

    # The request

    def _send(self, origin: Stream) -> None:
        connection, request = self.connection, self._request
        self.origin = origin
        origin.on_readable = self._read_reply
        head = request.head()
        if request.length:
            head, body = self._request_body(head)
            self._upload = Pump(
                connection.stream, origin, request.length, self.permit, self._uploaded, "up", body
            )
            self._upload.start(head, connection.take_unread())
        else:
            origin.write(head)
            self.permit.bytes_up += len(head)
            self._is_sent = True
            if connection.stream.has_ended and not connection.unread:
                self.client_ended()

    def _request_body(self, head: bytes) -> tuple[bytes, ChunkedBody | FilteredBody | None]:
        request, swap = self._request, self.permit.swap
        if not (swap and (through := swap.request_body(request.fields))):
            return head, ChunkedBody(options=request.options) if request.length == CHUNKED else None
        head, collect = head[:-4], stays_sized(request.length)
        if collect and values_of(request.fields, b"expect") == [b"100-continue"]:
            head = without(head, frozenset({b"expect"}))  # the origin sees nothing before the body
            if not request.is_http10:
                self.connection.stream.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = FilteredBody(head, request.length, through, collect=collect, options=request.options)
        return b"", body

    def _uploaded(self, ending: Ending) -> None:
        connection = self.connection
        assert self._upload
        rest, self._upload = self._upload.rest, None
        if ending == "whole":
            self._is_sent = True
            connection.hold(rest)
        if self._is_replied:
            self._finish()
        elif ending == "source_invalid" and not self._reply:
            reply = refusal("invalid_request", None, "the chunked body is malformed", None)
            self.permit.status = reply.status
            connection.end_with(reply.to_bytes(), "invalid_request")
        elif ending == "sink_broken":  # an origin that stops reading may yet reply
            connection.discard_input()
        elif ending == "source_cut" and self._reply and not connection.stream.is_broken:
            assert self.origin
            self.origin.shut()  # the client has seen an early reply, and given up (RFC 9112, 9.5)
        elif ending != "whole":
            connection.close("client_gone")

    # The reply

    def _read_reply(self, origin: Stream) -> None:
        data = origin.read()
        if not data:
            if data is not None:
                self._origin_ended(origin)
            return
        self._may_retry = False
        while True:
            try:
                if (whole := self._heads.feed(data)) is None:
                    return
                reply = parse_reply(whole[0], self._request)
            except BadMessage:
                self.fail("http_protocol_error")
                return
            data, scrub = whole[1], None
            if self.permit.swap or self._upstream:
                if self._upstream and reply.status == 407:
                    self.fail("upstream_proxy_login_failed")
                    return
                scrub = scrub_for(self.permit.swap, self._upstream, self.method, reply.status)
                reply.head = scrub.head(reply.head) if scrub else reply.head
            if reply.status >= 200:
                origin.pause()
                self.later(self._pass_final, origin, reply, data, scrub)
                return
            if reply.status == 101:
                self._switch(origin, reply, data, scrub)
                return
            self._pass_interim(origin, reply)

    def _origin_ended(self, origin: Stream) -> None:
        if self._may_retry:
            self._may_retry = self._is_sent = False
            self.connection.clear_deadline()
            origin.close()
            self.origin = None
            self.dial(is_tunnel=self._needs_tunnel)
        else:
            self.fail("connection_terminated")

    def _pass_interim(self, origin: Stream, reply: Reply) -> None:
        if self._request.is_http10:  # RFC 9110, 15.2
            return
        client = self.connection.stream
        self.permit.bytes_down += len(reply.head) + 4
        if not client.write(reply.head + b"\r\n\r\n"):
            origin.pause()
            client.on_drained = self._interim_drained

    def _interim_drained(self, client: Stream) -> None:
        if client.is_broken:
            self.connection.close("client_gone")
        elif self.origin:
            self.origin.resume()

    def _switch(self, origin: Stream, reply: Reply, data: bytes, scrub: Scrub | None) -> None:
        if not self._is_sent:
            self.fail("http_protocol_error")  # the rest of the body would pass as the new protocol
            return
        connection = self.connection
        connection.clear_deadline()
        self.permit.status = reply.status
        relay, up = Relay(connection, self.permit, origin), connection.take_unread()
        if scrub:
            through = scrub.upgraded(is_websocket=self._request.is_for_websocket)
            relay.start(up, data, FilteredBody(reply.head, UNTIL_CLOSE, through, unchunk=True))
        else:
            relay.start(up, reply.head + b"\r\n\r\n" + data)

    def _pass_final(self, origin: Stream, reply: Reply, data: bytes, scrub: Scrub | None) -> None:
        through, collect = None, False
        if scrub and len(data) == reply.length > 0 and (whole := scrub.whole(reply.head, data)):
            reply.head, data = whole
            reply.length = len(data)
        elif scrub and reply.length:
            try:
                reply.head, through, collect = scrub.body(reply.head, reply.length)
            except BadMessage:
                self.fail("http_response_content_coding")
                return
            reply.ends_by_closing |= self._request.is_http10 and not collect
        self._reply = reply
        self.permit.status = reply.status
        if reply.ends_by_closing or not self._is_sent or self.connection.listener.is_draining:
            self._is_last = True
        head = reply.head + (b"\r\nConnection: close\r\n\r\n" if self._is_last else b"\r\n\r\n")
        client = self.connection.stream
        body: ChunkedBody | FilteredBody | None = None
        if scrub and through:
            body = FilteredBody(
                head[:-4],
                reply.length,
                through,
                collect=collect,
                unchunk=reply.ends_by_closing,
                options=reply.options,
                trailers=scrub.fields,
            )
            head = b""
        elif len(data) == reply.length:  # most replies come whole, and need no pump
            self.permit.bytes_down += len(head) + len(data)
            if client.write(head + data):
                self._replied(origin)
                return
            head = data = b""
            reply.length = 0
        elif reply.length == CHUNKED:
            body = ChunkedBody(unchunk=reply.ends_by_closing, options=reply.options)
        self._download = Pump(
            origin, client, reply.length, self.permit, self._downloaded, "down", body
        )
        self._download.start(head, data)

    def _downloaded(self, ending: Ending) -> None:
        assert self._download
        assert self._reply
        assert self.origin
        if self._download.rest:  # more than was announced; it must not pass for the next reply
            self._reply.keep_alive = False
        body, self._download = self._download.body, None
        filtered = body if isinstance(body, FilteredBody) else None
        error = "http_response_content_coding" if filtered and filtered.is_unsearchable else None
        if ending == "whole" and self.origin.is_ragged and self._reply.length == UNTIL_CLOSE:
            # It may have been cut. A client that speaks TLS can be left to judge that itself.
            if isinstance(client := self.connection.stream, TlsStream):
                client.says_goodbye = False
            else:
                ending = "source_cut"
        if ending == "whole":
            self._replied(self.origin)
        elif ending == "sink_broken":
            self.connection.close("client_gone")
        elif filtered and filtered.holds_head:
            self._reply = None
            self.fail(error or "connection_terminated")
        elif self._reply.ends_by_closing:
            self.connection.close(error or "http_response_incomplete")
        else:
            self.connection.end_with(b"", error or "http_response_incomplete")

    def _replied(self, origin: Stream) -> None:
        self._is_replied = True
        if self._upload and not origin.has_ended:  # it answered early, and may still be reading
            origin.on_readable = self._read_after_reply
            origin.resume()
        else:
            self._finish()

    def _read_after_reply(self, origin: Stream) -> None:
        if origin.read() is not None:
            self._finish()

    def _finish(self) -> None:
        connection, request, origin = self.connection, self._request, self.origin
        if self._is_last:
            connection.end_with(b"")
            return
        if origin and self._reply and self._reply.keep_alive and origin.is_drained:
            connection.origins.keep(request.host, request.port, request.tls, origin)
            self.origin = None
        super().stop(None)
        connection.next_request()
