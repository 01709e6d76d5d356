"""Scrubbing streams of messages, whose lengths are announced and whose ends must not wait."""

from collections.abc import Iterator, Mapping

from wsproto.frame_protocol import Frame, FrameProtocol, Opcode, ParseFailed

from egressgate.wire.head import BadMessage
from egressgate.wire.secrets.replace import Replacer

_GRPC_PREFIX = 5  # a flag for compression, and a length


class GrpcMessages:
    """A secret becomes as many asterisks, since protobuf announces each field's length too."""

    def __init__(self, pairs: Mapping[bytes, bytes]) -> None:
        self._replacer = Replacer({secret: b"*" * len(secret) for secret in pairs})
        self._prefix = b""
        self._left = 0

    def feed(self, data: bytes) -> Iterator[bytes]:
        at = 0
        while at < len(data):
            piece = data[at : at + (self._left or _GRPC_PREFIX - len(self._prefix))]
            at += len(piece)
            if self._left:
                self._left -= len(piece)
                yield from self._replacer.feed(piece)
                if not self._left:
                    yield from self._replacer.end()
            elif len(prefix := self._prefix + piece) < _GRPC_PREFIX:
                self._prefix = prefix
            elif prefix[0]:
                raise BadMessage("a gRPC message is compressed, though no compression was offered")
            else:
                self._prefix, self._left = b"", int.from_bytes(prefix[1:])
                yield prefix

    def end(self) -> Iterator[bytes]:
        if self._left or self._prefix:
            raise BadMessage("the last gRPC message is cut short")
        yield from ()


class WebSocketMessages:
    """A server's frames, framed anew. An intermediary may fragment a message: RFC 6455, 5.4."""

    def __init__(self, pairs: Mapping[bytes, bytes]) -> None:
        self._reader = FrameProtocol(client=True, extensions=[])
        self._writer = FrameProtocol(client=False, extensions=[])
        self._message = Replacer(pairs)
        self._control = Replacer(dict.fromkeys(pairs, b"*"))  # these cannot grow

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._reader.receive_bytes(data)
        try:
            for frame in self._reader.received_frames():
                yield bytes(self._scrub(frame))
        except (ParseFailed, UnicodeDecodeError):
            raise BadMessage("a WebSocket frame is malformed") from None

    def end(self) -> Iterator[bytes]:
        yield from ()

    def _scrub(self, frame: Frame) -> bytes | bytearray:
        payload, writer = frame.payload, self._writer
        if isinstance(payload, tuple):
            code, reason = payload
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
