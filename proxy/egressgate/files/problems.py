"""What is wrong with a file, and where."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Problem:
    file: str
    line: int | None
    severity: Literal["error", "warning", "note"]
    message: str

    @property
    def place(self) -> str:
        return printable(self.file) + (f":{self.line}" if self.line else "")

    def __str__(self) -> str:
        return f"{self.place}: {self.severity}: {printable(self.message)}"


class InvalidFile(ValueError):
    """A file cannot be used. `problems` holds every error that was found."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class UnreadableFile(InvalidFile):
    """A file cannot even be opened."""


class Report:
    """Collects one file's problems, so that all of them can be shown at once."""

    def __init__(self, file: str) -> None:
        self.file = file
        self._problems: dict[Problem, None] = {}  # an alias can lead to one problem many times

    def error(self, line: int | None, message: str) -> None:
        self._problems[Problem(self.file, line, "error", message)] = None

    def warn(self, line: int | None, message: str) -> None:
        self._problems[Problem(self.file, line, "warning", message)] = None

    def note(self, line: int | None, message: str) -> None:
        """Say what could not be checked."""
        self._problems[Problem(self.file, line, "note", message)] = None

    def extend(self, problems: Iterable[Problem]) -> None:
        self._problems.update(dict.fromkeys(problems))

    def fatal(self, line: int | None, message: str) -> InvalidFile:
        """The exception to raise for an error that ends the reading."""
        self.error(line, message)
        return InvalidFile(self.errors)

    def raise_errors(self) -> None:
        if errors := self.errors:
            raise InvalidFile(errors)

    @property
    def problems(self) -> list[Problem]:
        return sorted(self._problems, key=lambda problem: problem.line or 0)

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]


def printable(text: str) -> str:
    """Escape whatever a terminal would act on or hide."""
    if text.isprintable():
        return text
    return "".join(x if x.isprintable() else ascii(x)[1:-1] for x in text)


def quote(text: str) -> str:
    """Show a user's value in a message."""
    return f'"{text}"' if len(text) <= 300 else f'"{text[:300]}…"'
