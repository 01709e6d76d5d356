"""How one resource names another: by id, or by a path relative to its own file."""

from typing import NamedTuple

from egressgate.files.document import Node
from egressgate.files.fields import Fields, as_text
from egressgate.files.problems import Report
from egressgate.rules.place import Place

SUFFIXES = (".yaml", ".yml", ".json", ".md", ".markdown")


class Reference(NamedTuple):
    target: str
    place: Place
    version: int | None = None

    @property
    def is_path(self) -> bool:
        return "/" in self.target or self.target.lower().endswith(SUFFIXES)


def read_reference(node: Node, label: str, report: Report) -> Reference | None:
    """The short form, which is text alone."""
    if target := as_text(node):
        return Reference(target, Place(report.file, node.line or None))
    report.error(node.line, f"Expected an id or a relative path for {label}.")
    return None


def read_long_reference(fields: Fields) -> Reference | None:
    """`{type: agent, id, version}`."""
    target, version = fields.text("id", required=True), fields.positive("version")
    return Reference(target, fields.place("id"), version) if target else None
