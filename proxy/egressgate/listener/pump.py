"""Carrying one body, or one direction of a tunnel, no faster than the far side takes it."""

import sys
from collections.abc import Callable
from typing import Literal

from egressgate.gate.permit import Permit
from egressgate.net.stream import READ_BYTES, SHORT_READ_BYTES, Stream, ignore
from egressgate.wire.chunked import ChunkedBody
from egressgate.wire.head import UNTIL_CLOSE, BadMessage
from egressgate.wire.secrets.body import FilteredBody

type Ending = Literal["whole", "source_cut", "source_invalid", "sink_broken"]

_BULK_BYTES = 16 * 1024  # after a move of this size, the next is worth splicing


class Pump:
    """Takes over the source's reading and the sink's draining, until it calls `on_end` once.

    By then the source is paused, the sink is drained, and `rest` is what was read past the end.
    """

    __slots__ = (
        "_ending",
        "_is_bulk",
        "_is_up",
        "_left",
        "_length",
        "_on_end",
        "_permit",
        "_sink",
        "_source",
        "body",
        "rest",
    )

    def __init__(
        self,
        source: Stream,
        sink: Stream,
        length: int,
        permit: Permit,
        on_end: Callable[[Ending], None],
        direction: Literal["up", "down"],
        body: ChunkedBody | FilteredBody | None,
    ) -> None:
        """Without a `body` to read them, the bytes pass as they are."""
        self.rest = b""
        self._source = source
        self._sink = sink
        self._length = length
        self._left = sys.maxsize if length == UNTIL_CLOSE else length
        self.body = body
        self._permit = permit
        self._is_up = direction == "up"
        self._on_end = on_end
        self._is_bulk = False
        self._ending: Ending | None = None
        source.on_readable = self._move
        sink.on_drained = self._go_on

    def start(self, head: bytes, data: bytes) -> None:
        """Send a head, together with as much of the body as has already been read."""
        if head or data or self.body or not self._left:
            self._carry(data, head)
        if self._ending is None and self._sink.is_drained:
            self._source.resume()

    def _move(self, source: Stream) -> None:
        if self._is_bulk and (count := source.splice_to(self._sink, self._left)):
            self._left -= count
            if not self._left:
                self._ending = "whole"
            self._sent(count)
        elif data := source.read(
            SHORT_READ_BYTES if self.body and self.body.is_costly else READ_BYTES
        ):
            if len(data) < _BULK_BYTES and not self._is_bulk:
                source.owner.pipes.make_way()
            self._carry(data)
        elif data is not None:
            is_whole = self._length == UNTIL_CLOSE and not source.is_broken
            if is_whole and isinstance(self.body, FilteredBody):
                self.body.source_closed()
                self._carry(b"")
            else:
                self._ending = "whole" if is_whole else "source_cut"
                self._sent(0)

    def _carry(self, data: bytes, head: bytes = b"") -> None:
        if body := self.body:
            try:
                data = body.feed(data)
            except BadMessage:
                data, self._ending = b"", "source_invalid"
            else:
                if body.rest is not None:
                    self.rest, self._ending = body.rest, "whole"
        elif len(data) < self._left:
            self._left -= len(data)
        else:
            data, self.rest, self._ending = data[: self._left], data[self._left :], "whole"
        if data := head + data:
            self._sink.write(data)
        if body and body.has_more:
            self._sink.call_when_writable()  # in a later turn, so that it holds up no one else
        self._sent(len(data))

    def _sent(self, count: int) -> None:
        if self._is_up:
            self._permit.bytes_up += count
        else:
            self._permit.bytes_down += count
        self._is_bulk = count >= _BULK_BYTES and not self.body
        if not self._sink.is_drained:
            self._source.pause()
        elif self._ending:
            self._end(self._ending)

    def _go_on(self, sink: Stream) -> None:
        if sink.is_broken:
            self._end("sink_broken")
        elif self._ending:
            self._end(self._ending)
        elif self.body and self.body.has_more:
            self.start(b"", b"")
        else:
            self._source.resume()

    def _end(self, ending: Ending) -> None:
        self._ending = ending
        self._source.pause()
        self._source.on_readable = self._sink.on_drained = ignore
        on_end = self._on_end
        del self._on_end  # it leads back here, and a cycle would wait for the collector
        on_end(ending)
