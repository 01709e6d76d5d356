"""A chunked body (RFC 9112, 7.1), read by llhttp and framed anew.

The next hop never sees the sender's own framing, so the two cannot disagree about where it ends.
"""

from httptools import HttpRequestParser

from egressgate.wire.head import MAX_HEAD, BadMessage, check_syntax, split_fields

_FRAMING_ONLY = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"


class ChunkedBody:
    def __init__(self, *, unchunk: bool = False) -> None:
        """With `unchunk`, the output is the bare content: an HTTP/1.0 client knows no chunks."""
        self.rest: bytes | None = None
        """What followed the body, once it has ended."""
        self._unchunk = unchunk
        self._seen = _Seen()
        self._overhead = 0  # bytes since the last content: chunk extensions and trailers
        self._parser = HttpRequestParser(self._seen)
        self._parser.feed_data(_FRAMING_ONLY)
        self._seen.trailers.clear()

    def feed(self, data: bytes) -> bytes:
        """What to send on for these bytes. Raises `BadMessage`."""
        seen, view, start = self._seen, memoryview(data), 0
        while start < len(data) and not seen.has_ended:
            end = _next_possible_end(data, start)
            pieces = len(seen.content)
            check_syntax(self._parser, view[start:end])
            self._overhead = 0 if len(seen.content) > pieces else self._overhead + end - start
            if self._overhead > MAX_HEAD:
                raise BadMessage(f"a chunk's extensions or the trailers pass {MAX_HEAD >> 10} KiB")
            start = end

        parts, seen.content = seen.content, []
        if seen.has_ended:
            self.rest = data[start:]
        if not self._unchunk:
            if parts:
                parts = [b"%x\r\n" % sum(map(len, parts)), *parts, b"\r\n"]
            if seen.has_ended:
                trailers, _, _ = split_fields(b"".join(seen.trailers))  # drops Host and the like
                parts.append(b"0%b\r\n\r\n" % trailers)
        return b"".join(parts)


def _next_possible_end(data: bytes, start: int) -> int:
    """httptools does not say where a message ended, so stop where one could: at an empty line."""
    if data.startswith(b"\n", start):
        return start + 1
    if data.startswith(b"\r\n", start):
        return start + 2
    found = data.find(b"\n\r\n", start)
    return len(data) if found < 0 else found + 3


class _Seen:
    """The parser's callbacks."""

    def __init__(self) -> None:
        self.content: list[bytes] = []
        self.trailers: list[bytes] = []
        self.has_ended = False

    def on_body(self, content: bytes) -> None:
        self.content.append(content)

    def on_header(self, name: bytes, value: bytes) -> None:
        self.trailers.append(b"\r\n%b: %b" % (name, value))

    def on_message_complete(self) -> None:
        self.has_ended = True
