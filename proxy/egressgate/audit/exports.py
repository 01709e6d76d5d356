"""A session's exported events, from files: lists, pages, JSON Lines, or a saved event stream."""

import gzip
import heapq
import json
import os
import re
import zlib
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

from egressgate.audit.times import NO_LAST
from egressgate.files.problems import printable, quote
from egressgate.log.sources import STDIN
from egressgate.rules.events import (
    Event,
    InvalidEvent,
    MessageReceived,
    MessageSent,
    ThreadCreated,
    Updated,
    parse_event,
)
from egressgate.settings import CannotRun

MAX_BYTES = 2 * 1024**3

_LISTS = ("data", "events")
_SPACE = re.compile(r"[ \t\r\n]*+")
_LINE = re.compile(r"[^\r\n]+")
_LINES_BEGIN = re.compile(r"\s*+(?:event:|data:|\{[^\r\n]*\}[ \t]*+[\r\n]\s*+\S)")
_STREAM_FIELDS = ("event:", "id:", "retry:", ":")
_decode = json.JSONDecoder().raw_decode

type _Values = Generator[tuple[int, object], None, int]


@dataclass
class Export:
    """The events that concern us, oldest first and each once, and what was wrong with the rest."""

    events: list[Event] = field(default_factory=list)
    streams: dict[str | None, str] = field(default_factory=dict)
    """By id, the thread of each event that is from a delegate's own file."""
    agents: dict[str, str] = field(default_factory=dict)
    """The name of the agent that each of those threads runs, if its file says."""
    total: int = 0
    repeated: int = 0
    unreadable: int = 0
    first_problem: str | None = None
    has_pages: bool = False
    has_last_page: bool = False


def read_exports(paths: Iterable[Path]) -> Export:
    export, ids = Export(), set[str]()
    files = [_File(path, export).read() for path in paths]
    for event in heapq.merge(*files, key=_time) if len(files) > 1 else files[0]:
        if event.id in ids:
            export.repeated += 1
            continue
        export.events.append(event)
        if event.id:
            ids.add(event.id)
    return export


def _time(event: Event) -> datetime:
    return event.processed_at or NO_LAST


class _File:
    def __init__(self, path: Path, export: Export) -> None:
        self._name = "standard input" if path == STDIN else printable(str(path))
        self._export = export
        self._text = _read_text(path, self._name)
        self._events: list[Event] = []
        self._agents: list[Event] = []
        self._threads: dict[str, str] = {}
        """The agent of each thread whose status is given here."""
        self._problem: str | None = None
        self._readable = self._others = 0

    def read(self) -> list[Event]:
        """In the file's order, or its reverse: a message is stamped only once it is dealt with."""
        try:
            values = self._lines() if _LINES_BEGIN.match(self._text) else self._documents()
            for position, value in values:
                self._take(position, value)
        except json.JSONDecodeError as error:
            raise CannotRun(
                f"{self._name}:{error.lineno}: This is not JSON, or is cut short: {error.msg}."
            ) from None
        except ValueError, RecursionError:
            raise CannotRun(f"{self._name} nests too deeply, or has an endless number.") from None
        if (self._problem or self._others) and not (self._readable or self._agents):
            raise CannotRun(
                f"{self._problem or self._name + ':'} No session event can be read here. "
                "--events takes a JSON list, a page with `data`, or JSON Lines."
            )
        self._export.total += self._readable
        self._export.first_problem = self._export.first_problem or self._problem
        times = [x.processed_at for x in self._events if x.processed_at]
        rises = sum((a < b) - (a > b) for a, b in pairwise(times))
        if any(map(_has_the_sessions_agent_as_peer, self._events)):
            self._note_delegate()
        return self._agents + (self._events[::-1] if rises < 0 else self._events)

    def _note_delegate(self) -> None:
        """The file is a delegate's. Its calls do not name their thread; only status events do."""
        children = {x.session_thread_id for x in self._events if isinstance(x, ThreadCreated)}
        own = [x for x in self._threads if x not in children]
        thread = own[0] if len(own) == 1 else self._name
        self._export.streams.update((x.id, thread) for x in self._events if x.id)
        if thread in self._threads:
            self._export.agents[thread] = self._threads[thread]

    def _take(self, position: int, value: Any) -> None:
        kind = value.get("type") if isinstance(value, dict) else None
        if isinstance(kind, str) and "." in kind:
            self._take_event(position, value)
        elif kind == "error":
            raise CannotRun(
                f"{self._place(position)} This is an error from the API, not events: "
                f"{quote(json.dumps(value.get('error')))}"
            )
        elif kind == "session" and isinstance(value.get("agent"), dict):
            self._agents.append(Updated(agent=value["agent"]))
        elif (items := _items(value)) is not None:
            if isinstance(value, dict) and "next_page" in value:
                self._export.has_pages = True
                self._export.has_last_page |= not value["next_page"]
            for item in items:
                self._take(position, item)
        elif isinstance(kind, str):
            self._others += 1  # such as a stream's previews
        else:
            self._take_event(position, value)

    def _take_event(self, position: int, value: Any) -> None:
        try:
            event = parse_event(value)
        except InvalidEvent as error:
            self._cannot_read(position, str(error))
        else:
            self._readable += 1
            if event:
                self._events.append(event)
            elif value["type"].startswith("session.thread_status_"):
                thread, agent = value.get("session_thread_id"), value.get("agent_name")
                if isinstance(thread, str) and isinstance(agent, str):
                    self._threads[thread] = agent

    def _cannot_read(self, position: int, why: str) -> None:
        self._export.unreadable += 1
        self._problem = self._problem or f"{self._place(position)} {why}"

    def _place(self, position: int) -> str:
        return f"{self._name}:{self._text.count('\n', 0, position) + 1}:"

    def _lines(self) -> Iterator[tuple[int, object]]:
        for found in _LINE.finditer(self._text):
            line = found[0].lstrip("\ufeff")  # where files were joined
            if line.strip() and not line.startswith(_STREAM_FIELDS):
                try:
                    yield found.start(), json.loads(line.removeprefix("data:"))
                except ValueError, RecursionError:
                    self._cannot_read(found.start(), "The line is not JSON, or is cut short.")

    # A list is read an item at a time, which gives each its line and keeps only what we need of it.

    def _documents(self) -> Iterator[tuple[int, object]]:
        at = self._skip(0)
        while at < len(self._text):
            read = {"[": self._list, "{": self._object}.get(self._text[at], self._value)
            at = self._skip((yield from read(at)))

    def _value(self, start: int) -> _Values:
        value, end = _decode(self._text, start)
        yield start, value
        return end

    def _list(self, start: int) -> _Values:
        at, has_more = self._open(start, "]")
        while has_more:
            value, end = _decode(self._text, at)
            yield at, value
            at, has_more = self._next(end, "]")
        return at

    def _object(self, start: int) -> _Values:
        members: dict[str, object] = {}
        at, has_more = self._open(start, "}")
        while has_more:
            key, at = _decode(self._text, at)
            if not (isinstance(key, str) and self._text.startswith(":", at := self._skip(at))):
                raise json.JSONDecodeError("Expecting a name and ':'", self._text, at)
            at = self._skip(at + 1)
            if key in _LISTS and "type" not in members and self._text.startswith("[", at):
                members[key], at = [], (yield from self._list(at))
            else:
                members[key], at = _decode(self._text, at)
            at, has_more = self._next(at, "}")
        yield start, members
        return at

    def _open(self, start: int, closer: str) -> tuple[int, bool]:
        at = self._skip(start + 1)
        return (at + 1, False) if self._text.startswith(closer, at) else (at, True)

    def _next(self, end: int, closer: str) -> tuple[int, bool]:
        mark = self._text[(at := self._skip(end)) : at + 1]
        if mark not in (",", closer):
            raise json.JSONDecodeError(f"Expecting ',' or '{closer}'", self._text, at)
        return self._skip(at + 1), mark == ","

    def _skip(self, at: int) -> int:
        space = _SPACE.match(self._text, at)
        assert space
        return space.end()


def _has_the_sessions_agent_as_peer(event: Event) -> bool:
    if isinstance(event, MessageReceived):
        return not event.from_agent_name
    return isinstance(event, MessageSent) and not event.to_agent_name


def _items(value: object) -> list[object] | None:
    """What a list or a page holds."""
    choices = [value.get(key) for key in _LISTS] if isinstance(value, dict) else [value]
    return next((x for x in choices if isinstance(x, list)), None)


def _read_text(path: Path, name: str) -> str:
    try:
        with os.fdopen(os.dup(0), "rb") if path == STDIN else path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            data = bytearray()
            while piece := stream.read(1 << 20):
                data += piece
                if len(data) > MAX_BYTES:
                    raise CannotRun(f"{name} is larger than the limit of {MAX_BYTES >> 30} GiB.")
        return data.decode(json.detect_encoding(bytes(data[:4])))
    except EOFError, gzip.BadGzipFile, zlib.error:
        raise CannotRun(f"{name} is a cut or corrupt gzip file.") from None
    except OSError as error:
        raise CannotRun(f"Cannot read {name}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CannotRun(f"{name} is not Unicode text. Save the file as UTF-8.") from None
