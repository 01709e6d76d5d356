"""Replacing texts in a stream, however the stream is cut up."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Protocol

from egressgate.wire.secrets.text import Text

type Pairs = Mapping[Text, bytes | None]
"""Texts, and what to put in their place. None stands for as many asterisks."""
type Matches = list[tuple[Text, re.Match[bytes]]]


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

    It holds back only what `Text.could_begin` asks for. After `end` it can be used for another
    stream.
    """

    __slots__ = ("_held", "_on_match", "_pairs")

    def __init__(self, pairs: Pairs, on_match: Callable[[bytes], None] | None = None) -> None:
        self._pairs = pairs
        self._on_match = on_match
        self._held = b""

    def feed(self, data: bytes) -> Iterator[bytes]:
        return self._replace(self._held + data, is_last=False)

    def end(self) -> Iterator[bytes]:
        return self._replace(self._held, is_last=True)

    def whole(self, data: bytes) -> bytes:
        if found := first_matches(self._pairs, data):
            return b"".join(self._pieces(data, found, len(data)))
        return data

    def _replace(self, data: bytes, is_last: bool) -> Iterator[bytes]:
        hold = len(data) if is_last else self._unfinished(data, 0)
        return self._pieces(data, first_matches(self._pairs, data), hold)

    def _pieces(self, data: bytes, found: Matches, hold: int) -> Iterator[bytes]:
        at = 0
        while found:
            start, end, text = _leftmost_longest(found)
            if start >= hold:
                break
            if self._on_match:
                self._on_match(data[start:end])
            new = self._pairs[text]
            yield data[at:start] + (b"*" * (end - start) if new is None else new)
            if (at := end) > hold:
                hold = self._unfinished(data, at)
            found = [
                (x, later)
                for x, match in found
                if (later := match if match.start() >= at else x.pattern.search(data, at))
            ]
        self._held = data[hold:]
        if at < hold:
            yield data[at:hold]

    def _unfinished(self, data: bytes, start: int) -> int:
        first = min((x.could_begin(data, start) for x in self._pairs), default=len(data))
        floor = max(start, first - 3)
        while floor < first < len(data) and data[first] & 0xC0 == 0x80:  # keep UTF-8 whole
            first -= 1
        return first


def first_matches(pairs: Pairs, data: bytes) -> Matches:
    return [(x, match) for x in pairs if x.anchor in data and (match := x.pattern.search(data))]


def _leftmost_longest(found: Matches) -> tuple[int, int, Text]:
    text, match = min(found, key=lambda x: (x[1].start(), -x[1].end())) if found[1:] else found[0]
    return *match.span(), text
