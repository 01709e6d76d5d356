"""The engine's HTTP/2 towards origins: paced, and telling the client what the origin said.

The engine names the class of its client in one place.
"""

from collections.abc import Callable

import h2.connection
import h2.events
from h2.errors import ErrorCodes
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http._base import HttpEvent, ReceiveHttp
from mitmproxy.proxy.layers.http._events import (
    ErrorCode,
    RequestHeaders,
    RequestProtocolError,
    ResponseProtocolError,
)
from mitmproxy.proxy.layers.http._http2 import Http2Client

from egressgate.addon.compat.dial import dialled
from egressgate.addon.compat.paced import Farewell, PacedConnection
from egressgate.addon.compat.patient import make_patient
from egressgate.settings import CannotRun

MAX_REMEMBERED_IDS = 256


class Flush(events.Event):
    """Send the frames that a connection has ready."""


class Reset(ResponseProtocolError):
    """A stream's reset with its own code, which tells a client whether it is safe to retry."""

    def __init__(self, stream_id: int, reason: int = ErrorCodes.REFUSED_STREAM) -> None:
        super().__init__(stream_id, "the origin reset the stream", ErrorCode.CANCEL)
        self.reason = reason


class PacedClient(Http2Client):
    """Its public methods take the ids that the client chose, as flows do."""

    h2_conn: PacedConnection
    provisional_max_concurrency = 1  # until the origin has told its limit, above which it refuses

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.h2_conn = PacedConnection(self.h2_conf)
        self.last_taken: int | None = None
        """Set once the origin is leaving."""
        self._unsent: list[int] = []
        if sock := dialled.get():  # the handshake has just ended, in the task that connected
            make_patient(sock)

    def holds(self, flow: int) -> bool:
        buffers = self.h2_conn.stream_buffers
        return flow in self.stream_queue or bool(buffers.get(self.our_stream_id.get(flow, 0)))

    def has_taken(self, flow: int) -> bool:
        ours = self.our_stream_id.get(flow)
        return ours is not None and (self.last_taken is None or ours <= self.last_taken)

    def release(self, is_backed_up: Callable[[int], bool]) -> bool:
        return self.h2_conn.release(lambda ours: is_backed_up(self.their_stream_id.get(ours, 0)))

    def forget_ended(self, is_live: Callable[[int], bool]) -> None:
        """The engine remembers every stream's ids for as long as the connection lasts."""
        if len(self.our_stream_id) > MAX_REMEMBERED_IDS:
            for flow, ours in list(self.our_stream_id.items()):
                if self.is_closed(ours) and not (is_live(flow) or ours in self.h2_conn.held):
                    del self.our_stream_id[flow], self.their_stream_id[ours]
                    self.streams.pop(ours, None)

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, Flush):
            yield commands.SendData(self.conn, self.h2_conn.data_to_send())
        elif not isinstance(event, HttpEvent) or self._may_send(event):
            for command in super()._handle_event(event):
                # That would start a ping each minute, for which gRPC's servers hang up.
                if not isinstance(command, commands.RequestWakeup):
                    yield command
        while self._unsent:
            yield ReceiveHttp(Reset(self._unsent.pop()))

    def _may_send(self, event: HttpEvent) -> bool:
        """The engine would keep a request that waits for its turn, even once it is cancelled."""
        flow = event.stream_id
        if isinstance(event, RequestHeaders):
            if self.last_taken is not None:
                self._unsent.append(flow)
            return self.last_taken is None
        if isinstance(event, RequestProtocolError):
            self.stream_queue.pop(flow, None)
        return flow in self.our_stream_id or flow in self.stream_queue

    def handle_h2_event(self, event: h2.events.Event) -> CommandGenerator[bool]:
        if isinstance(event, Farewell):
            self.last_taken = event.last_stream_id
            self._drop_queue()
            for ours in [x for x in self.streams if x > event.last_stream_id]:
                del self.streams[ours]
                if not self.is_closed(ours):
                    self.h2_conn.reset_stream(ours, ErrorCodes.CANCEL)
                yield ReceiveHttp(Reset(ours))
        elif isinstance(event, h2.events.StreamReset):
            self.streams.pop(event.stream_id, None)  # gone already if one read also held its end
            if event.stream_id in self.their_stream_id:
                yield ReceiveHttp(Reset(event.stream_id, event.error_code))
        else:
            return (yield from super().handle_h2_event(event))
        return False

    def close_connection(self, msg: str) -> CommandGenerator[None]:
        self._drop_queue()
        yield from super().close_connection(msg)

    def _drop_queue(self) -> None:
        """The engine would leave these waiting for ever."""
        self._unsent += self.stream_queue
        self.stream_queue.clear()


def apply() -> None:
    method = getattr(http.HttpClient._handle_event, "__wrapped__", http.HttpClient._handle_event)
    takes_goaway = hasattr(h2.connection.H2Connection, "_receive_goaway_frame")
    if "Http2Client" not in method.__code__.co_names or not takes_goaway:
        raise CannotRun("This mitmproxy speaks HTTP/2 in a way that egressgate cannot bound.")
    vars(http)["Http2Client"] = PacedClient
