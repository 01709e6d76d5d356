"""Reading the decision log back, fast, and from among other programs' lines.

These types hold only the fields that a reader uses, since decoding the rest would double the cost.
"""

from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from egressgate.log.records import FORMAT
from egressgate.settings import CannotRun

MAX_LINE = 32 * 1024 * 1024  # a policy record of the largest lists fits
MAX_PLACES = 10

_OUR_START = b'{"v":'


class Decision(Struct, tag_field="event", tag="decision", gc=False):
    v: int
    ts: str
    id: str
    decision: str
    reason: str
    enforced: bool = True
    rule: str | None = None
    host: str | None = None
    port: int | None = None
    client: str | None = None
    sandbox: str | None = None
    parent: str | None = None
    address: str | None = None


class Close(Struct, tag_field="event", tag="close", gc=False):
    v: int
    ts: str
    id: str
    host: str | None = None
    bytes_up: int = 0
    bytes_down: int = 0
    error: str | None = None
    parent: str | None = None


class Block(Struct):
    type: str = "limited"
    allowed_hosts: list[str] | None = None
    allow_package_managers: bool | None = None


class PolicyChange(Struct, tag_field="event", tag="policy"):
    v: int
    ts: str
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
        self._line = 0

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
            self._line += 1
            self._bad_line()
        lines, self._partial = self._partial, bytearray(data[end:])
        lines += memoryview(data)[start:end]
        try:
            entries: list[Entry] = _entries.decode_lines(lines)
        except (ValueError, msgspec.DecodeError, RecursionError):
            pass
        else:
            if len(entries) == lines.count(b"\n") and {x.v for x in entries} <= {FORMAT}:
                self._line += len(entries)
                return entries
        return [x for line in bytes(lines).split(b"\n")[:-1] if (x := self._read_line(line))]

    def finish(self) -> list[Entry]:
        """Read what follows the last line end."""
        line, self._partial = bytes(self._partial), bytearray()
        if self._is_too_long:
            return self.feed(b"\n")
        return list(filter(None, [self._read_line(line, is_last=True)]))

    def _read_line(self, line: bytes, *, is_last: bool = False) -> Entry | None:
        self._line += 1
        # `docker compose logs` and `kubectl logs --prefix` put a name or a time before each line.
        start = line.find(_OUR_START)
        text = line[start if start >= 0 else max(line.find(b"{"), 0) :]
        try:
            entry: Entry = _entries.decode(text)
            if entry.v == FORMAT:
                return entry
        except (ValueError, msgspec.DecodeError, RecursionError):
            pass
        self._refuse_newer(text)
        is_ours = start >= 0 or (b'"ts"' in line and b'"event"' in line and b'"v"' in line)
        if is_last and (is_ours or text.startswith(b"{")):
            self._damage.torn_lines += 1
            self._damage.note(f"{self._name}:{self._line}")
        elif is_ours:
            self._bad_line()
        elif line.strip():
            self._damage.other_lines += 1
        return None

    def _bad_line(self) -> None:
        self._damage.bad_lines += 1
        self._damage.note(f"{self._name}:{self._line}")

    def _refuse_newer(self, text: bytes) -> None:
        try:
            envelope = _envelope.decode(text)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return
        if envelope.v > FORMAT and envelope.event:
            raise CannotRun(
                f"{self._name}:{self._line} is in log format {envelope.v}, and this egressgate "
                f"reads only format {FORMAT}. Upgrade egressgate."
            )
