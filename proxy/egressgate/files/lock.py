"""`claude-lock.json`, where `ant apply` records the id that each file was given."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from egressgate.files.document import Mapping, read_documents
from egressgate.files.kinds import Kind, named_kind
from egressgate.files.problems import InvalidFile, Report, quote

LOCK_FILE = "claude-lock.json"


@dataclass
class Lock:
    paths: dict[str, Path] = field(default_factory=dict)
    """By id."""
    kinds: dict[str, Kind] = field(default_factory=dict)
    ids: dict[str, str] = field(default_factory=dict)
    """Both by real path."""


class Locks:
    """Finds the nearest lock file at or above a folder, within its repository."""

    def __init__(self) -> None:
        self.reports: list[Report] = []
        self._by_folder: dict[Path, Lock] = {}

    def above(self, file: Path) -> Lock:
        return self._for_folder(Path(os.path.abspath(file)).parent, file.is_absolute())  # noqa: PTH100

    def _for_folder(self, start: Path, is_absolute: bool) -> Lock:
        passed, lock = [], None
        for folder in (start, *start.parents):
            if lock := self._by_folder.get(folder):
                break
            passed.append(folder)
            if (path := folder / LOCK_FILE).is_file():
                lock = self._read(path if is_absolute else Path(os.path.relpath(path)))
            if lock or (folder / ".git").exists():
                break
        lock = lock or Lock()
        self._by_folder.update(dict.fromkeys(passed, lock))
        return lock

    def _read(self, path: Path) -> Lock:
        self.reports.append(report := Report(str(path)))
        try:
            return read_lock(path, report)
        except InvalidFile:
            return Lock()


def read_lock(path: Path, report: Report) -> Lock:
    """Errors go to the report, and are not always raised."""
    top = next(iter(read_documents(path, report)), None)
    resources = top.get("resources") if isinstance(top, Mapping) else None
    if not (isinstance(top, Mapping) and isinstance(resources, Mapping)):
        raise report.fatal(
            top.line if top else None, "A lock file holds a mapping under `resources`."
        )
    if top.text("version") not in ("1", "1.0"):
        report.warn(top.key_lines.get("version", top.line), "Only version 1 of this file is known.")
    lock = Lock()
    for name, entry in resources.values.items():
        if not isinstance(entry, Mapping) or "\0" in name:
            report.error(entry.line, f"Expected a path with `kind` and `id` for {quote(name)}.")
            continue
        file = beside(path, name)
        real = os.path.realpath(file)
        if identifier := entry.text("id"):
            lock.paths[identifier], lock.ids[real] = file, identifier
        if kind := entry.text("kind"):
            lock.kinds[real] = named_kind(kind) or "other"
    return lock


def beside(file: Path, relative: str) -> Path:
    """A path that a file gives, spelt from where we are."""
    return Path(os.path.normpath(file.parent / relative))
