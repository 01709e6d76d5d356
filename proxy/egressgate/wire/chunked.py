"""A chunked body (RFC 9112, 7.1), read strictly and framed anew.

The next hop never sees the sender's own framing, so the two cannot disagree about where it ends.
llhttp checks only the trailers: httptools does not say where in a read a message has ended.
"""

import re
from typing import Literal

from httptools import HttpResponseParser

from egressgate.wire.head import MAX_HEAD, BadMessage, check_syntax, split_fields, without

_SIZE_LINE = re.compile(rb"([0-9a-fA-F]{1,15})(?:[ \t]*;[\t -~\x80-\xff]*)?\r\n")
_NEXT_CHUNK = re.compile(rb"\r\n([1-9a-fA-F][0-9a-fA-F]{0,14})\r\n")  # the usual case, in one step


class ChunkedBody:
    has_more = False

    def __init__(self, *, unchunk: bool = False, options: frozenset[bytes] = frozenset()) -> None:
        """With `unchunk`, the output is the bare content: an HTTP/1.0 client knows no chunks.

        `options` are those of the head's `Connection` field, which can name trailers too.
        """
        self.rest: bytes | None = None
        """What followed the body, once it has ended."""
        self.is_costly = False
        """Whether the last bytes held so many chunks that less should be fed at a time."""
        self.trailers = b""
        self._unchunk = unchunk
        self._options = options
        self._expects: Literal["size", "line end", "trailer", "nothing"] = "size"
        self._content_left = 0
        self._line = bytearray()
        self._trailers = bytearray()

    def feed(self, data: bytes) -> bytes:
        """What to send on for these bytes. Raises `BadMessage`."""
        parts: list[bytes | memoryview] = []
        view, at = memoryview(data), 0
        while at < len(data) and self._expects != "nothing":
            if self._content_left:
                parts.append(content := view[at : at + self._content_left])
                self._content_left -= len(content)
                at += len(content)
                while not self._content_left and (size := _NEXT_CHUNK.match(data, at)):
                    end = size.end() + int(size[1], 16)
                    parts.append(view[size.end() : end])
                    at = end
                    if end > len(data):
                        self._content_left, at = end - len(data), len(data)
            else:
                end = data.find(b"\n", at) + 1 or len(data)
                self._read_framing(view[at:end])
                at = end

        self.is_costly = len(parts) > 1000
        if (total := sum(map(len, parts))) and not self._unchunk:
            parts = [b"%x\r\n" % total, *parts, b"\r\n"]
        if self._expects == "nothing":
            self.rest = data[at:]
            parts.append(self._last_chunk())
        return b"".join(parts)

    def _read_framing(self, piece: memoryview) -> None:
        line = self._line
        line += piece
        if len(line) + len(self._trailers) > MAX_HEAD:
            raise BadMessage(f"a chunk's extensions or the trailers pass {MAX_HEAD >> 10} KiB")
        if not line.endswith(b"\n"):
            return
        if self._expects == "size" and (size := _SIZE_LINE.fullmatch(line)):
            self._content_left = int(size[1], 16)
            self._expects = "line end" if self._content_left else "trailer"
        elif self._expects != "size" and line == b"\r\n":
            self._expects = "size" if self._expects == "line end" else "nothing"
        elif self._expects == "trailer" and line.endswith(b"\r\n"):
            self._trailers += b"\r\n" + line[:-2]
        else:
            raise BadMessage("the chunked body is malformed")
        line.clear()

    def _last_chunk(self) -> bytes:
        trailers = bytes(self._trailers)
        check_syntax(HttpResponseParser(None), b"HTTP/1.1 200 OK%b\r\n\r\n" % trailers)
        others, _, _ = split_fields(trailers)  # leaves out Host, the framing and the like
        self.trailers = without(others, self._options)
        return b"" if self._unchunk else b"0%b\r\n\r\n" % self.trailers
