"""Replacing texts in a stream, however the stream is cut up."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

_IN_WORDS = bytes(x for x in range(33, 256) if x not in b'",<>[]{}')
_ENDS_OF_EVENTS = (b"\n\n", b"\n\r\n", b"\r\r")
_LONG_TEXT = 24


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

    It holds back no more than the last word, so an event that ends in a line break leaves at
    once. After `end` it can be used for another stream.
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
        if len(present := [x for x in self._pairs if x in data]) > 1 or self._on_match:
            return b"".join(self._replace(data, is_last=True))
        return data.replace(present[0], self._pairs[present[0]]) if present else data

    def _replace(self, data: bytes, is_last: bool) -> Iterator[bytes]:
        at, hold = 0, len(data) if is_last else self._unfinished(data, 0)
        # `in` is faster than a regular expression, and nearly always finds nothing.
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
        """A place before which no text begins that the end of the data could have cut short.

        The sandbox sees what is held back, and may have chosen the data. Comparing the end with a
        secret would let it guess the secret byte by byte. So only a long text's first two bytes are
        compared, and otherwise the whole last word waits.
        """
        first = size = len(data)
        gap = next(filter(data.endswith, _ENDS_OF_EVENTS), None)
        for text in self._pairs:
            if gap and gap not in text and text[0] not in gap:
                continue  # for a text of several lines, which a line break alone does not rule out
            at = max(start, size - len(text) + 1)
            at += len(data[at:].rstrip(_IN_WORDS + text))
            if at < size and (len(text) >= _LONG_TEXT or b"\n" in text[1:-1]):
                found = data.find(text[:2], at)
                at = found if found >= 0 else size - (data[-1] == text[0])
            first = min(first, at)
        floor = max(start, first - 3)
        while floor < first < size and data[first] & 0xC0 == 0x80:  # keep UTF-8's characters whole
            first -= 1
        return first
