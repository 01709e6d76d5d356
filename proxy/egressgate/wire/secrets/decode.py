"""Undoing a content coding (RFC 9110, 8.4.1), a bounded piece at a time."""

import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from typing import Any

import brotli

from egressgate.wire.head import BadMessage
from egressgate.wire.secrets.replace import Filter

_PIECE = 64 * 1024
_ZSTD_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 23}  # RFC 9659


class _Zlib:
    """zlib's decompressor with the interface of the standard library's others."""

    def __init__(self, first: int) -> None:
        has_header = first == 0x1F or first & 0x0F == 8  # gzip's or zlib's; some servers send none
        self._inner = zlib.decompressobj(32 + zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, limit: int) -> bytes:
        inner = self._inner
        piece = inner.decompress(inner.unconsumed_tail + data, limit)
        self.eof, self.unused_data = inner.eof, inner.unused_data
        self.needs_input = len(piece) < limit
        return piece


class _Brotli:
    unused_data = b""

    def __init__(self) -> None:
        self._inner = brotli.Decompressor()
        self.eof, self.needs_input = False, True

    def decompress(self, data: bytes, limit: int) -> bytes:
        piece: bytes = self._inner.process(data, output_buffer_limit=limit)
        self.eof = self._inner.is_finished()
        self.needs_input = not piece and self._inner.can_accept_more_data()
        return piece


# Each is given the first byte.
_CODINGS: dict[bytes, Callable[[int], Any]] = {
    b"gzip": _Zlib,
    b"x-gzip": _Zlib,
    b"deflate": _Zlib,
    b"br": lambda _: _Brotli(),
    b"zstd": lambda _: zstd.ZstdDecompressor(options=_ZSTD_WINDOW),
}


class Decoder:
    """Decodes, and feeds the result to another filter."""

    def __init__(self, coding: bytes, then: Filter) -> None:
        if coding not in _CODINGS:
            raise BadMessage("the reply has a content coding in which secrets cannot be found")
        self._start = _CODINGS[coding]
        self._member: Any = None  # gzip and zstd allow one after another
        self._then = then

    def feed(self, data: bytes) -> Iterator[bytes]:
        while data or (self._member and not self._member.needs_input):
            member = self._member = self._member or self._start(data[0])
            try:
                piece = member.decompress(data, _PIECE)
            except zlib.error, brotli.error, zstd.ZstdError:
                raise BadMessage("the reply's content coding is corrupt") from None
            data = b""
            if member.eof:
                self._member, data = None, member.unused_data
            yield from self._then.feed(piece)
            yield b""  # any amount of input can decode to nothing

    def end(self) -> Iterator[bytes]:
        if self._member:
            raise BadMessage("the reply's content coding is cut short")
        yield from self._then.end()
