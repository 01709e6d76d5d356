"""Replacing texts in a stream, however the stream is cut up."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Protocol


class Filter(Protocol):
    """Its output comes in pieces of bounded size, which must all be taken before it is fed again.

    Either method may raise `BadMessage`. An empty piece is a chance to pause in long work.
    """

    def feed(self, data: bytes) -> Iterator[bytes]: ...

    def end(self) -> Iterator[bytes]: ...


def cost_of(piece: bytes) -> int:
    """The work that a piece stands for, in bytes."""
    return len(piece) or 64


class Replacer:
    """The leftmost text wins, and of those the longest.

    It holds back only an end that could still become one of the texts, so an event that ends in a
    line break leaves at once. After `end` it can be used for another stream.
    """

    __slots__ = ("_held", "_on_match", "_pairs")

    def __init__(
        self, pairs: Mapping[bytes, bytes], on_match: Callable[[bytes], None] | None = None
    ) -> None:
        self._pairs = pairs
        self._on_match = on_match
        self._held = b""

    def feed(self, data: bytes) -> Iterator[bytes]:
        return self._replace(self._held + data, is_last=False)

    def end(self) -> Iterator[bytes]:
        return self._replace(self._held, is_last=True)

    def whole(self, data: bytes) -> bytes:
        return b"".join(self._replace(data, is_last=True))

    def _replace(self, data: bytes, is_last: bool) -> Iterator[bytes]:
        at, hold = 0, len(data) if is_last else self._unfinished(data, 0)
        # `in` is fifty times as fast as a regular expression, and nearly always finds nothing.
        if present := sorted((x for x in self._pairs if x in data), key=len, reverse=True):
            for match in re.finditer(b"|".join(map(re.escape, present)), data):
                if match.start() >= hold:
                    break
                if self._on_match:
                    self._on_match(match[0])
                yield data[at : match.start()] + self._pairs[match[0]]
                if (at := match.end()) > hold:
                    hold = self._unfinished(data, at)
        self._held = data[hold:]
        if at < hold:
            yield data[at:hold]

    def _unfinished(self, data: bytes, start: int) -> int:
        """Where the earliest text begins that the end of the data cuts short."""
        first = size = len(data)
        for text in self._pairs:
            at = data.find(text[0], max(start, size - len(text) + 1), first)
            while at >= 0 and not text.startswith(data[at:]):
                at = data.find(text[0], at + 1, first)
            if at >= 0:
                first = at
        return first
