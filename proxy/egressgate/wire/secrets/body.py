"""An HTTP/1 message whose body passes a filter, and so needs its framing written anew."""

import sys
from collections.abc import Callable, Iterator
from itertools import chain

from egressgate.wire.chunked import ChunkedBody
from egressgate.wire.head import CHUNKED, FRAMING, UNTIL_CLOSE, BadMessage, without
from egressgate.wire.secrets.keyring import MAX_SIZED
from egressgate.wire.secrets.replace import Filter, cost_of

_PIECE = 64 * 1024


class FilteredBody:
    """Like `ChunkedBody`, but it sends the head too, and may have more to give than it was fed.

    While `has_more`, feed it nothing but b"".
    """

    def __init__(
        self,
        head: bytes,
        length: int,
        through: Filter,
        *,
        collect: bool = False,
        unchunk: bool = False,
        options: frozenset[bytes] = frozenset(),
        trailers: Callable[[bytes], bytes] = bytes,
    ) -> None:
        """`head` has no line end after its last field. With `unchunk`, closing ends the body."""
        self.rest: bytes | None = None
        self.has_more = False
        self.is_unsearchable = False
        """Whether it was the filter that failed, and not the framing."""
        self._head = without(head, FRAMING)
        self._chunks = ChunkedBody(unchunk=True, options=options) if length == CHUNKED else None
        self._left = sys.maxsize if length == UNTIL_CLOSE else length
        self._filter = through
        self._collected = bytearray() if collect else None
        self._unchunk = unchunk
        self._trailers = trailers
        self._pieces: Iterator[bytes] = iter(())
        self._after: bytes | None = None

    @property
    def is_costly(self) -> bool:
        return self._chunks is not None and self._chunks.is_costly

    @property
    def holds_head(self) -> bool:
        return bool(self._head)

    def source_closed(self) -> None:
        """For a body that ends when its source closes. Feed b"" next."""
        self._left = 0

    def feed(self, data: bytes) -> bytes:
        if not self.has_more:
            self._pieces = self._filter.feed(self._content(data))
            if self._after is not None:
                self._pieces = chain(self._pieces, self._ending())
        try:
            return self._frame(self._take())
        except BadMessage:
            self.is_unsearchable = True
            raise

    def _take(self) -> bytes:
        output, cost, self.has_more = bytearray(), 0, False
        for piece in self._pieces:
            output += piece
            if (cost := cost + cost_of(piece)) > _PIECE:
                self.has_more = True
                break
        else:
            self.rest = self._after
        return bytes(output)

    def _ending(self) -> Iterator[bytes]:
        yield from self._filter.end()  # not before all else has been taken

    def _content(self, data: bytes) -> bytes:
        if self._chunks:
            data = self._chunks.feed(data)
            self._after = self._chunks.rest
        elif len(data) < self._left:
            self._left -= len(data)
        else:
            data, self._after = data[: self._left], data[self._left :]
        return data

    def _frame(self, output: bytes) -> bytes:
        head, is_last = self._head, self.rest is not None
        if (collected := self._collected) is not None:
            collected += output
            if is_last:
                return head + b"\r\nContent-Length: %d\r\n\r\n" % len(collected) + collected
            if len(collected) <= 2 * MAX_SIZED:
                return b""
            output, self._collected = bytes(collected), None
        self._head = b""
        if self._unchunk:
            return head + b"\r\n\r\n" + output if head else output
        parts = [head, b"\r\nTransfer-Encoding: chunked\r\n\r\n"] if head else []
        if output:
            parts.append(b"%x\r\n%b\r\n" % (len(output), output))
        if is_last:
            trailers = self._trailers(self._chunks.trailers) if self._chunks else b""
            parts.append(b"0%b\r\n\r\n" % trailers)
        return b"".join(parts)
