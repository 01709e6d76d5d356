"""Scrubbing streams of messages, whose lengths are announced and whose ends must not wait."""

from collections.abc import Iterator

from wsproto.frame_protocol import Frame, FrameProtocol, Opcode, ParseFailed

from egressgate.wire.head import BadMessage
from egressgate.wire.secrets.decode import Decoder
from egressgate.wire.secrets.replace import Filter, Pairs, Replacer

MAX_COMPRESSED_MESSAGE = 4 * 1024 * 1024  # once decoded; gRPC's own default limit
_GRPC_PREFIX = 5  # flags, and a length
_COMPRESSED = 1  # gRPC-Web and Connect mark their last message with another flag


class GrpcMessages:
    """A secret becomes as many asterisks, since protobuf announces each field's length too.

    A compressed message goes on plain, and waits until its new length is known.
    """

    def __init__(self, pairs: Pairs, coding: bytes) -> None:
        self._replacer = Replacer(dict.fromkeys(pairs))
        self._coding = coding
        self._filter: Filter = self._replacer
        self._decoded = bytearray()
        self._prefix = b""
        self._flags = self._left = 0

    def feed(self, data: bytes) -> Iterator[bytes]:
        at = 0
        while at < len(data):
            piece = data[at : at + (self._left or _GRPC_PREFIX - len(self._prefix))]
            at += len(piece)
            if self._left:
                self._left -= len(piece)
                yield from self._content(piece)
            elif len(prefix := self._prefix + piece) < _GRPC_PREFIX:
                self._prefix = prefix
            else:
                self._prefix, self._left = b"", int.from_bytes(prefix[1:])
                self._flags = prefix[0]
                if self._flags & _COMPRESSED and self._left:
                    self._filter = Decoder(self._coding, self._replacer)
                else:
                    self._filter = self._replacer
                    yield prefix

    def _content(self, data: bytes) -> Iterator[bytes]:
        if self._filter is self._replacer:
            yield from self._filtered(data)
            return
        for piece in self._filtered(data):
            self._decoded += piece
            if len(self._decoded) > MAX_COMPRESSED_MESSAGE:
                raise BadMessage("a compressed gRPC message is too large")
            yield b""
        if not self._left:
            message, self._decoded = self._decoded, bytearray()
            yield bytes([self._flags ^ _COMPRESSED]) + len(message).to_bytes(4) + message

    def _filtered(self, data: bytes) -> Iterator[bytes]:
        yield from self._filter.feed(data)
        if not self._left:
            yield from self._filter.end()

    def end(self) -> Iterator[bytes]:
        if self._left or self._prefix:
            raise BadMessage("the last gRPC message is cut short")
        yield from ()


class WebSocketMessages:
    """A server's frames, framed anew. An intermediary may fragment a message: RFC 6455, 5.4."""

    def __init__(self, pairs: Pairs) -> None:
        self._reader = FrameProtocol(client=True, extensions=[])
        self._writer = FrameProtocol(client=False, extensions=[])
        self._message = Replacer(pairs)
        self._control = Replacer(dict.fromkeys(pairs, b"*"))  # these cannot grow
        self._is_closed = False

    def feed(self, data: bytes) -> Iterator[bytes]:
        if self._is_closed:  # the reader would keep all that follows
            return
        self._reader.receive_bytes(data)
        try:
            for frame in self._reader.received_frames():
                yield bytes(self._scrub(frame))
        except ParseFailed, UnicodeDecodeError:
            raise BadMessage("a WebSocket frame is malformed") from None

    def end(self) -> Iterator[bytes]:
        yield from ()

    def _scrub(self, frame: Frame) -> bytes | bytearray:
        payload, writer = frame.payload, self._writer
        if isinstance(payload, tuple):
            code, reason = payload
            self._is_closed = True
            return writer.close(code, self._control.whole(reason.encode()).decode() or None)
        data = payload.encode() if isinstance(payload, str) else bytes(payload)
        if frame.opcode.iscontrol():
            send = writer.ping if frame.opcode is Opcode.PING else writer.pong
            return send(self._control.whole(data))
        data = b"".join(self._message.feed(data))
        if frame.message_finished:
            data += b"".join(self._message.end())
        content = data.decode() if isinstance(payload, str) else data
        return writer.send_data(content, fin=frame.message_finished)
