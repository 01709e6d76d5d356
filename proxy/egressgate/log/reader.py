"""Reading the decision log back, fast, and from among other programs' lines.

These types hold only the fields that a reader uses, since decoding the rest would double the cost.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from egressgate.log.records import FORMAT
from egressgate.settings import CannotRun

MAX_LINE = 32 * 1024 * 1024  # a policy record of the largest lists fits
MAX_PLACES = 10

_OUR_START = b'{"v":'
_OUR_KEYS = b'"v"', b'"ts"', b'"event"', b'"enforced"', b'"bytes_up"'
_UNREADABLE = (ValueError, msgspec.DecodeError, RecursionError)

type _Time = Annotated[datetime, Meta(tz=True)]
type _Bytes = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Decision(Struct, tag_field="event", tag="decision", gc=False):
    v: Literal[1]
    ts: _Time
    id: str
    decision: Literal["allow", "deny"]
    reason: str
    enforced: bool = True
    rule: str | None = None
    host: str | None = None
    port: Annotated[int, Meta(ge=0, le=65535)] | None = None
    client: str | None = None
    sandbox: str | None = None
    parent: str | None = None
    address: str | None = None
    kind: str | None = None
    via: str | None = None
    detail: str | None = None
    credentials: tuple[str, ...] | None = None


class Close(Struct, tag_field="event", tag="close", gc=False):
    v: Literal[1]
    ts: _Time
    id: str
    host: str | None = None
    bytes_up: _Bytes = 0
    bytes_down: _Bytes = 0
    error: str | None = None
    parent: str | None = None
    credentials: tuple[str, ...] | None = None


class Block(Struct):
    type: str = "limited"
    allowed_hosts: list[str] | None = None
    allow_package_managers: bool | None = None


class PolicyChange(Struct, tag_field="event", tag="policy"):
    v: Literal[1]
    ts: _Time
    policy: str
    networking: Block
    environment: str | None = None
    blocklist: list[str] = []


class _Envelope(Struct):
    v: int
    event: object = None


type Entry = Decision | Close | PolicyChange

_entries = msgspec.json.Decoder(Decision | Close | PolicyChange)
_envelope = msgspec.json.Decoder(_Envelope)


@dataclass
class Damage:
    """What could not be read."""

    other_lines: int = 0
    """Lines of other programs, as in `docker logs`."""
    bad_lines: int = 0
    torn_lines: int = 0
    """Last lines that stop short."""
    cut_files: int = 0
    """Compressed files that end early, or are corrupt."""
    places: list[str] = field(default_factory=list)
    """Where the first few of the last three are."""

    def note(self, place: str) -> None:
        if len(self.places) < MAX_PLACES:
            self.places.append(place)


class LogParser:
    """Turns one file's bytes, cut anywhere, into records."""

    def __init__(self, name: str, damage: Damage) -> None:
        self._name = name
        self._damage = damage
        self._partial = bytearray()
        self._is_too_long = False
        self.line = 0

    def feed(self, data: bytes) -> list[Entry]:
        end = data.rfind(b"\n") + 1
        if not end:
            self._partial += data
            if len(self._partial) > MAX_LINE:
                self._partial, self._is_too_long = bytearray(), True
            return []
        start = 0
        if self._is_too_long:
            self._is_too_long, self._partial, start = False, bytearray(), data.find(b"\n") + 1
            self.line += 1
            self._bad_line()
        lines, self._partial = self._partial, bytearray(data[end:])
        lines += memoryview(data)[start:end]
        try:
            entries: list[Entry] = _entries.decode_lines(lines)
        except _UNREADABLE:
            pass
        else:
            # One record a line. `replace` finds the line ends twice as fast as `count`.
            if len(entries) == len(lines) - len(lines.replace(b"\n", b"")):
                self.line += len(entries)
                return entries
        return self._read_each(bytes(lines).split(b"\n")[:-1])

    def finish(self) -> list[Entry]:
        """Read what follows the last line end."""
        line, self._partial = bytes(self._partial), bytearray()
        if self._is_too_long:
            return self.feed(b"\n")
        return self._read_each([line], is_last=True)

    def _read_each(self, lines: list[bytes], *, is_last: bool = False) -> list[Entry]:
        entries: list[Entry] = []
        decode, before = _entries.decode, self.line
        for number, line in enumerate(lines, before + 1):
            try:
                # `docker compose logs` and `kubectl logs --prefix` put a name or a time first.
                entries.append(decode(line[line.find(b"{") :]))
            except _UNREADABLE:
                self.line = number
                entries += self._salvage(line, is_last)
        self.line = before + len(lines)
        return entries

    def _salvage(self, line: bytes, is_last: bool) -> list[Entry]:
        """The whole records in a line that is not one, as when a restart follows a torn write."""
        texts = [_OUR_START + rest for rest in line.split(_OUR_START)[1:]]
        if not texts and sum(key in line for key in _OUR_KEYS) > 2:
            texts = [line[line.find(b"{") :]]  # something has rewritten it
        entries: list[Entry] = []
        for text in texts:
            try:
                entries.append(_entries.decode(text))
            except _UNREADABLE:
                self._refuse_newer(text)
        is_damaged = len(entries) < len(texts)
        if is_last and (is_damaged or (line and _OUR_START.startswith(line))):
            self._damage.torn_lines += 1
            self._damage.note(f"{self._name}:{self.line}")
        elif is_damaged:
            self._bad_line()
        elif not texts and line.strip():
            self._damage.other_lines += 1
        return entries

    def _bad_line(self) -> None:
        self._damage.bad_lines += 1
        self._damage.note(f"{self._name}:{self.line}")

    def _refuse_newer(self, text: bytes) -> None:
        try:
            envelope = _envelope.decode(text)
        except _UNREADABLE:
            return
        if envelope.v > FORMAT and envelope.event:
            raise CannotRun(
                f"{self._name}:{self.line} is in log format {envelope.v}, and this egressgate "
                f"reads only format {FORMAT}. Upgrade egressgate."
            )
