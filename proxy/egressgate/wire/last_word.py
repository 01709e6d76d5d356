"""A reply that was settled before its request came: a refused CONNECT's, told inside the tunnel."""

import h2.config
import h2.connection
import h2.events
import h2.exceptions
from httptools import HttpRequestParser

from egressgate.wire.head import MAX_HEAD, BadMessage, HeadReader
from egressgate.wire.http2_reply import http2_reply
from egressgate.wire.own_reply import OwnReply


class LastWord:
    """Feed it, and send what it returns, until `is_said`. Then close."""

    def __init__(self, reply: OwnReply, *, is_http2: bool) -> None:
        self.is_said = False
        self._reply = reply
        self._heads = HeadReader(HttpRequestParser)
        self._http2 = None
        self._fed = 0
        if is_http2:
            self._http2 = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
            self._http2.initiate_connection()

    def feed(self, data: bytes) -> bytes:
        if self._http2:
            return self._feed_http2(self._http2, data)
        try:
            if (whole := self._heads.feed(data)) is None:
                return b""
        except BadMessage:
            whole = b"", b""
        self.is_said = True
        return self._reply.to_bytes("HEAD" if whole[0].startswith(b"HEAD ") else None)

    def _feed_http2(self, connection: h2.connection.H2Connection, data: bytes) -> bytes:
        self._fed += len(data)
        self.is_said = self._fed > 2 * MAX_HEAD
        try:
            for event in connection.receive_data(data):
                if isinstance(event, h2.events.RequestReceived):
                    self.is_said = True
                    asked = dict(event.headers)
                    fields, body = http2_reply(self._reply, asked[b":method"], asked.items())
                    connection.send_headers(event.stream_id, fields, end_stream=not body)
                    if body:
                        connection.send_data(event.stream_id, body, end_stream=True)
            if self.is_said:
                connection.close_connection()
        except h2.exceptions.H2Error:
            self.is_said = True
        return connection.data_to_send()
