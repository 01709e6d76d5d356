"""Give the engine's HTTP/2 back-pressure.

It opens windows of 2 GiB and refills them at once, so a fast sender fills its memory. Here windows
are small, and are refilled only when what they let in has left on the other side. Pausing the
socket instead would stall a two-way stream. The engine names the class of its client in one place.
"""

from collections.abc import Callable

import h2.config
import h2.connection
from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers import http
from mitmproxy.proxy.layers.http._http2 import Http2Client
from mitmproxy.proxy.layers.http._http_h2 import BufferedH2Connection

from egressgate.settings import CannotRun

STREAM_WINDOW = 1024 * 1024
CONNECTION_WINDOW = 8 * STREAM_WINDOW
_MAX_REMEMBERED_IDS = 2048


class Flush(events.Event):
    """Send the frames that a connection has ready."""


class PacedConnection(BufferedH2Connection):
    def __init__(self, config: h2.config.H2Configuration) -> None:
        super().__init__(config)
        self.local_settings.initial_window_size = STREAM_WINDOW
        if config.client_side:
            self.local_settings.enable_push = 0
        self.local_settings.acknowledge()
        self.held: dict[int, list[int]] = {}
        """For each stream, the sizes of the frames that have yet to leave on the other side."""
        self.held_frames = 0

    def initiate_connection(self) -> None:
        h2.connection.H2Connection.initiate_connection(self)
        self.increment_flow_control_window(CONNECTION_WINDOW - self.inbound_flow_control_window)

    def acknowledge_received_data(self, acknowledged_size: int, stream_id: int) -> None:
        self.held.setdefault(stream_id, []).append(acknowledged_size)
        self.held_frames += 1

    def release(self, is_backed_up: Callable[[int], bool]) -> bool:
        """Refill the other streams' windows. Whether there is then something to send."""
        for stream_id in [x for x in self.held if not is_backed_up(x)]:
            sizes = self.held.pop(stream_id)
            self.held_frames -= len(sizes)
            super().acknowledge_received_data(sum(sizes), stream_id)
        return bool(self._data_to_send)


class PacedClient(Http2Client):
    """Its methods take the ids that the client chose, as flows do."""

    h2_conn: PacedConnection

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.h2_conn = PacedConnection(self.h2_conf)

    def holds(self, flow: int) -> bool:
        buffers = self.h2_conn.stream_buffers
        return flow in self.stream_queue or bool(buffers.get(self.our_stream_id.get(flow, 0)))

    def release(self, is_backed_up: Callable[[int], bool]) -> bool:
        return self.h2_conn.release(lambda ours: is_backed_up(self.their_stream_id.get(ours, 0)))

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        if not isinstance(event, Flush):
            yield from super()._handle_event(event)
        else:
            yield commands.SendData(self.conn, self.h2_conn.data_to_send())

    def forget_ended(self, is_live: Callable[[int], bool]) -> None:
        """The engine remembers every stream's ids for as long as the connection lasts."""
        if len(self.our_stream_id) > _MAX_REMEMBERED_IDS:
            for flow, ours in list(self.our_stream_id.items()):
                if self.is_closed(ours) and not (is_live(flow) or ours in self.h2_conn.held):
                    del self.our_stream_id[flow], self.their_stream_id[ours]
                    self.streams.pop(ours, None)


def apply() -> None:
    method = getattr(http.HttpClient._handle_event, "__wrapped__", http.HttpClient._handle_event)
    if "Http2Client" not in method.__code__.co_names:
        raise CannotRun("This mitmproxy speaks HTTP/2 in a way that egressgate cannot bound.")
    vars(http)["Http2Client"] = PacedClient
