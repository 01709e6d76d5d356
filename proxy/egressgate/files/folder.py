"""Environments by name, from a folder's files or from one file, read again as they change."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from egressgate.files.environment import Definition, read_environments, without_rules
from egressgate.files.problems import InvalidFile, Problem, Report, UnreadableFile, quote
from egressgate.files.reference import SUFFIXES
from egressgate.files.watch import fingerprint
from egressgate.rules.address import AddressRules

_NO_NAME = "This file's name is not printable text. Rename it, or give the environment a `name`."


class _File(NamedTuple):
    fingerprint: object
    """None if it could not be opened, as when descriptors run short."""
    definitions: list[Definition]
    """Those of its last good version."""
    errors: tuple[Problem, ...] = ()


class EnvironmentFolder:
    """A file that is broken or being written holds up no other."""

    def __init__(self, path: Path, addresses: AddressRules, others: set[Path]) -> None:
        """`others` are files that may lie in the folder, but hold no environment."""
        self._path = path
        self._is_folder = path.is_dir()
        self._addresses = addresses
        self._others = {x.name for x in others if x.parent.resolve() == path.resolve()}
        self._files: dict[str, _File] = {}
        self._owners: dict[str, str] = {}
        self._unlisted: list[Problem] = []

    @property
    def has_unread(self) -> bool:
        return bool(self._unlisted) or any(x.fingerprint is None for x in self._files.values())

    def paths(self) -> list[str]:
        return self._list()[0]

    def _list(self) -> tuple[list[str], list[Problem]]:
        """A folder that cannot be listed keeps the files that it had."""
        if not self._is_folder:
            return [str(self._path)], []
        try:
            names = os.listdir(self._path)  # noqa: PTH208 (pathlib would triple a poll's cost)
        except OSError as error:
            message = f"Cannot list the folder: {error.strerror}."
            return list(self._files), [Problem(str(self._path), None, "error", message)]
        return [
            f"{self._path}/{name}"
            for name in names
            if name.lower().endswith(SUFFIXES)
            and not name.lower().startswith((".", "readme.", "claude-lock."))
            and name not in self._others
        ], []

    def read(
        self, is_settled: Callable[[str], bool]
    ) -> tuple[dict[str, Definition], list[Problem]]:
        """The environments that are in force, and the errors in the files as they are now."""
        paths, self._unlisted = self._list()
        present = set(paths)
        for path in present | self._files.keys():
            known = self._files.get(path, _File(None, []))
            if known.fingerprint == fingerprint(path) or not is_settled(path):
                continue
            if path not in present:
                del self._files[path]
            elif (file := self._read(path, known)) and is_settled(path):
                self._files[path] = file
        return self._by_name()

    def _read(self, path: str, known: _File) -> _File:
        report, before = Report(path), fingerprint(path)
        if self._is_folder and Path(path).exists() and not Path(path).is_file():
            return _File(before, [])  # opening a named pipe would hold up every reload
        try:
            definitions = read_environments(Path(path), report, self._addresses)
            for definition in definitions:
                if definition.environment.networking is None and not report.errors:
                    report.error(definition.line, without_rules(definition.environment))
                if not (definition.environment.name or Path(path).stem.isprintable()):
                    report.error(definition.line, _NO_NAME)
            report.raise_errors()
        except InvalidFile as error:
            may_pass = isinstance(error, UnreadableFile)
            return _File(None if may_pass else before, known.definitions, error.problems)
        return _File(before, definitions)

    def _by_name(self) -> tuple[dict[str, Definition], list[Problem]]:
        """A name stays with the file that had it, so that a new file cannot take it over."""
        errors = self._unlisted + [error for file in self._files.values() for error in file.errors]
        claims = [
            (x.environment.name or Path(path).stem, path, x)
            for path, file in sorted(self._files.items())
            for x in file.definitions
        ]
        claims.sort(key=lambda claim: self._owners.get(claim[0]) != claim[1])
        found: dict[str, Definition] = {}
        self._owners = {}
        for name, path, definition in claims:
            if name in found:
                message = name_is_taken(name, self._owners[name])
                errors.append(Problem(path, definition.line, "error", message))
            else:
                found[name], self._owners[name] = definition, path
        return found, errors


def name_is_taken(name: str, owner: str) -> str:
    return f"{owner} has an environment named {quote(name)} already."
