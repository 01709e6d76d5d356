"""Both ends of HTTP/2 frame by frame, for one thread to drive. They send whatever they are told."""

import queue
import threading
from collections import Counter

import hpack
from hyperframe import frame as frames

from tests.support.origins import TcpOrigin
from tests.support.policies import API
from tests.support.waiting import PATIENCE

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
MAX_STREAMS, WINDOW = 3, 4  # settings
CANCEL, REFUSED_STREAM, ENHANCE_YOUR_CALM = 8, 7, 11
FIRST_WINDOW = 65535
_FRAME = 16384


class Peer:
    """It opens no window unless it is told to."""

    def __init__(self, stream, settings=None):
        self.stream = stream
        self.unread = []
        self._encoder, self._decoder = hpack.Encoder(), hpack.Decoder()
        self._window = FIRST_WINDOW
        self._credit = Counter()
        self.send(frames.SettingsFrame(settings=settings or {}))

    def send(self, *these):
        self.stream.send(b"".join(frame.serialize() for frame in these))

    def head(self, number, fields, *, end=False):
        flags = ["END_HEADERS", *["END_STREAM"] * end]
        return frames.HeadersFrame(number, self._encoder.encode(list(fields.items())), flags=flags)

    def data(self, number, data, *, end=False):
        self._credit.subtract({0: len(data), number: len(data)})
        return frames.DataFrame(number, data, flags=["END_STREAM"] * end)

    def reply(self, number, body=b"", fields=None):
        head = self.head(number, {":status": "200", **(fields or {})})
        self.send(head, self.data(number, body, end=True))

    def reset(self, number, code=CANCEL):
        return frames.RstStreamFrame(number, error_code=code)

    def open_window(self, number, size):
        self.send(*(frames.WindowUpdateFrame(x, window_increment=size) for x in (0, number)))

    def fill(self, number, limit):
        """Send until the window stays shut, or up to a limit. How many bytes that was."""
        sent = 0
        while sent < limit and (self._room(number) or self.catch_up() or self._room(number)):
            size = min(self._room(number), _FRAME, limit - sent)
            self.send(self.data(number, bytes(size)))
            sent += size
        return sent

    def catch_up(self):
        """The proxy has then dealt with all that this peer sent, and has sent what followed."""
        for _ in range(2):
            self.send(frames.PingFrame(opaque_data=b"catch up"))
            self.take(frames.PingFrame)

    def take(self, kind, number=None):
        """The first frame of this kind that has not been taken."""
        at = 0
        while True:
            while at == len(self.unread):
                self._read()
            if isinstance(self.unread[at], kind) and number in (None, self.unread[at].stream_id):
                return self.unread.pop(at)
            at += 1

    def fields(self, number=None):
        return self.take(frames.HeadersFrame, number).fields

    def body(self, number):
        """Up to the stream's end or its trailers."""
        body = b""
        while True:
            frame = self.take(frames.DataFrame | frames.HeadersFrame, number)
            if isinstance(frame, frames.HeadersFrame):
                self.unread.insert(0, frame)
                return body
            body += frame.data
            if "END_STREAM" in frame.flags:
                return body

    def reset_code(self, number):
        return self.take(frames.RstStreamFrame, number).error_code

    def _room(self, number):
        return min(FIRST_WINDOW + self._credit[0], self._window + self._credit[number])

    def _read(self):
        frame, size = frames.Frame.parse_frame_header(memoryview(self.stream.read(9)))
        frame.parse_body(memoryview(self.stream.read(size)))
        if isinstance(frame, frames.WindowUpdateFrame):
            self._credit[frame.stream_id] += frame.window_increment
            return
        if isinstance(frame, frames.HeadersFrame):
            frame.fields = dict(self._decoder.decode(frame.data))
        elif isinstance(frame, frames.SettingsFrame) and "ACK" not in frame.flags:
            self._window = frame.settings.get(WINDOW, self._window)
            self.send(frames.SettingsFrame(flags=["ACK"]))
        self.unread.append(frame)


class Client(Peer):
    def __init__(self, proxy, authority):
        context = proxy.trust()
        context.set_alpn_protocols(["h2"])
        super().__init__(proxy.open_tls(authority, context).send(PREFACE))
        self._target = {":scheme": "https", ":authority": authority, ":path": "/"}

    def request(self, number, fields=None, *, end=True):
        usual = {":method": "GET" if end else "POST", **self._target}
        return self.head(number, usual | (fields or {}), end=end)

    def ask(self, number, fields=None, *, end=True):
        self.send(self.request(number, fields, end=end))
        return self


class Http2Origin(TcpOrigin):
    def __init__(self, ca):
        context = ca.server_context(API)
        context.set_alpn_protocols(["h2"])
        self._accepted, self._done = queue.Queue(), threading.Event()
        super().__init__(self._hand_over, tls=context)

    def __exit__(self, *_):
        super().__exit__()
        self._done.set()

    def accept(self, settings=None):
        stream = self._accepted.get(timeout=PATIENCE)
        stream.sock.settimeout(PATIENCE)
        assert stream.read(len(PREFACE)) == PREFACE
        return Peer(stream, settings)

    def pair(self, proxy, fields=None, *, end=True, settings=None):
        """A client and a server, between which stream 1 has been opened."""
        client = Client(proxy, self.authority()).ask(1, fields, end=end)
        server = self.accept(settings)
        server.asked = server.fields(1)
        server.catch_up()
        return client, server

    def _hand_over(self, stream):
        self._accepted.put(stream)
        self._done.wait()
