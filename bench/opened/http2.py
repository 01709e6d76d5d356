"""HTTP/2, one request at a time, translated from and to HTTP/1.1 so that the same checks apply."""

import socket

from h2 import events
from h2.connection import H2Connection
from h2.settings import SettingCodes

from bench.errors import WrongAnswer
from bench.loop import Task
from bench.opened.tls import TlsStream
from bench.stream import FILLER

# More than a proxy may hold, so a reader that stalls tests the socket's back-pressure as well as
# the window's.
WINDOW = 32 << 20


class Http2Stream(TlsStream):
    protocol = "h2"

    def __init__(self, sock: socket.socket) -> None:
        super().__init__(sock)
        self._h2 = h2 = H2Connection()
        h2.initiate_connection()
        h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: WINDOW})
        h2.increment_flow_control_window(WINDOW)
        self._id = 0
        self._unsized: set[int] = set()

    def send_head(self, head: bytes) -> Task[None]:
        first, *lines = head.rstrip().split(b"\r\n")
        method, path, _ = first.split()
        fields = {k.lower(): v for k, _, v in (line.partition(b": ") for line in lines)}
        del fields[b"connection"]
        target = {b":scheme": b"https", b":authority": fields.pop(b"host"), b":path": path}
        self._id = self._h2.get_next_available_stream_id()
        headers = [(b":method", method), *target.items(), *fields.items()]
        self._h2.send_headers(self._id, headers, end_stream=b"content-length" not in fields)
        return self.send(self._h2.data_to_send())

    def send_filler(self, size: int) -> Task[None]:
        h2 = self._h2
        while size:
            while not (room := min(size, len(FILLER), h2.local_flow_control_window(self._id))):
                yield self._readable
                self._receive()
            for left in range(room, 0, -h2.max_outbound_frame_size):
                size -= (part := min(left, h2.max_outbound_frame_size))
                h2.send_data(self._id, FILLER[:part], end_stream=not size)
            yield self._writable
            yield from self.send(h2.data_to_send())

    def _receive(self) -> None:
        if not self._tls:
            return super()._receive()
        self._buffer += b"".join(
            map(self._translate, self._h2.receive_data(self._decrypt(self._tls)))
        )
        if acknowledgements := self._h2.data_to_send():
            self._tls.write(acknowledgements)
            self._push()
        return None

    def _translate(self, event: events.Event) -> bytes:
        match event:
            case events.ResponseReceived(stream_id=number):
                fields = dict(event.headers)
                head = b"HTTP/1.1 %b \r\n" % fields[b":status"]
                if length := fields.get(b"content-length"):
                    return b"%bContent-Length: %b\r\n\r\n" % (head, length)
                self._unsized.add(number)
                return head + b"\r\n"
            case events.DataReceived(stream_id=number, data=data):
                self._h2.acknowledge_received_data(event.flow_controlled_length, number)
                is_chunk = data and number in self._unsized
                return b"%x\r\n%b\r\n" % (len(data), data) if is_chunk else data
            case events.StreamEnded(stream_id=number) if number in self._unsized:
                self._unsized.remove(number)
                return b"0\r\n\r\n"
            case events.StreamReset() | events.ConnectionTerminated() if event.error_code:
                raise WrongAnswer(f"HTTP/2 failed: {event}")
        return b""
