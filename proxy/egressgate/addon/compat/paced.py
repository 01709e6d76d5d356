"""The engine's HTTP/2 connection, with back-pressure and a graceful end.

The engine opens windows of 2 GiB and refills them at once, so a fast sender fills its memory. Here
windows are small, and are refilled only when what they let in has left on the other side. Pausing
the socket instead would stall a two-way stream.

The streams' windows together never fill the connection's. If they could, streams that wait for
their turn would starve the one whose turn it is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import h2.config
import h2.connection
import h2.events
from h2.errors import ErrorCodes
from h2.stream import StreamState
from hyperframe.frame import Frame, GoAwayFrame
from mitmproxy.proxy.layers.http._http_h2 import BufferedH2Connection, SendH2Data

MAX_STREAMS = 100
NARROW_WINDOW = 64 * 1024
WIDE_WINDOW = 1024 * 1024
MAX_WIDE_STREAMS = 8
CONNECTION_WINDOW = 16 * 1024 * 1024
_BULK = 8 * 1024  # a stream that passes this much at once is worth a wide window
_MAX_JOINED = 4096
_RECEIVING = (StreamState.OPEN, StreamState.HALF_CLOSED_LOCAL)


@dataclass
class Farewell(h2.events.Event):
    """The peer takes no more streams, and will finish those up to this one: RFC 9113, 6.8."""

    last_stream_id: int


class PacedConnection(BufferedH2Connection):
    MAX_CLOSED_STREAMS = 4096

    def __init__(self, config: h2.config.H2Configuration) -> None:
        config.validate_inbound_headers = True  # our blocks of fields rely on it
        super().__init__(config)
        self.local_settings.initial_window_size = NARROW_WINDOW
        self.local_settings.max_concurrent_streams = MAX_STREAMS
        if config.client_side:
            self.local_settings.enable_push = 0
        self.local_settings.acknowledge()
        self.held: dict[int, int] = {}
        """For each stream, the bytes that have yet to leave on the other side."""
        self._wide: set[int] = set()

    def initiate_connection(self) -> None:
        h2.connection.H2Connection.initiate_connection(self)
        self.increment_flow_control_window(CONNECTION_WINDOW - self.inbound_flow_control_window)

    # Receiving

    def acknowledge_received_data(self, acknowledged_size: int, stream_id: int) -> None:
        self.held[stream_id] = self.held.get(stream_id, 0) + acknowledged_size

    def release(self, is_backed_up: Callable[[int], bool]) -> bool:
        """Refill the other streams' windows. Whether there is then something to send."""
        for stream_id in list(self.held):
            size = 0 if is_backed_up(stream_id) else self.held.pop(stream_id)
            super().acknowledge_received_data(size, stream_id)  # h2 saves up, and 0 prompts it
            if size >= _BULK and stream_id not in self._wide:
                self._widen(stream_id)
        return bool(self._data_to_send)

    def stop_uploads(self, is_wanted: Callable[[int], bool]) -> None:
        """Tell the peer to stop those that go nowhere, once their replies have left whole."""
        for stream_id, stream in self.streams.items():
            is_answered = stream.state_machine.state is StreamState.HALF_CLOSED_LOCAL
            if is_answered and not is_wanted(stream_id):
                self.reset_stream(stream_id, ErrorCodes.NO_ERROR)

    def _widen(self, stream_id: int) -> None:
        self._wide = {x for x in self._wide if x in self.held or self._is_receiving(x)}
        if len(self._wide) < MAX_WIDE_STREAMS and self._is_receiving(stream_id):
            self._wide.add(stream_id)
            self.increment_flow_control_window(WIDE_WINDOW - NARROW_WINDOW, stream_id)

    def _is_receiving(self, stream_id: int) -> bool:
        stream = self.streams.get(stream_id)
        return stream is not None and stream.state_machine.state in _RECEIVING

    # Sending

    def send_data(  # type: ignore[override]
        self, stream_id: int, data: bytes, end_stream: bool = False
    ) -> None:
        waiting = self.stream_buffers.get(stream_id)
        if waiting and len(waiting[-1].data) + len(data) <= _MAX_JOINED:
            waiting[-1] = SendH2Data(waiting[-1].data + data, end_stream)  # windows count no frames
        elif len(data) <= self.max_outbound_frame_size and self._is_overdrawn(stream_id):
            self.stream_buffers[stream_id].append(SendH2Data(data, end_stream))
        else:
            super().send_data(stream_id, data, end_stream)

    def _is_overdrawn(self, stream_id: int) -> bool:
        """A peer may shrink a window below zero (RFC 9113, 6.9.2), and the engine then raises."""
        return self.local_flow_control_window(stream_id) < 0

    def send_trailers(self, stream_id: int, trailers: list[tuple[bytes, bytes]]) -> None:
        """The engine keeps those of streams that were reset."""
        kept = self.stream_trailers.items()
        self.stream_trailers = {key: x for key, x in kept if key in self.stream_buffers}
        super().send_trailers(stream_id, trailers)

    # h2 takes any GOAWAY, sent or received, for the end of every stream.

    def say_farewell(self, last_stream_id: int) -> None:
        self._prepare_for_sending([GoAwayFrame(last_stream_id=last_stream_id)])

    def _receive_goaway_frame(self, frame: GoAwayFrame) -> tuple[list[Frame], list[Any]]:
        if frame.error_code:
            return super()._receive_goaway_frame(frame)
        return [], [Farewell(frame.last_stream_id)]
