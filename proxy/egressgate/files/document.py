"""YAML, JSON or Markdown front matter, as a tree whose nodes know their lines.

The tree is built from libyaml's events rather than by its loader, which recurses without a limit,
lets a repeated key win in silence, and reads `no` and `1.10` as something other than text.
"""

import json
import re
from collections import abc
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from egressgate.files.problems import InvalidFile, Report, quote
from egressgate.files.text import read_text

MAX_DEPTH = 64
MAX_NODES = 1_000_000  # with aliases expanded
TERRAFORM = "This is a Terraform file. Write its `networking` block as YAML or JSON."
SIGNS_OF_SECRETS = re.compile(r"(?:secret_name|secret_value|access_token)[\"']?\s*:|static_bearer")
_MISREAD = "A key is repeated, or a value begins with * or ! and needs single quotes."
_CHARACTERS_PER_NODE = 64  # a long text counts as many nodes, or aliases could multiply it

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_BOOLEANS = {"true": True, "false": False}
_FRONT_MATTER = re.compile(r"(\s*---[ \t]*\r?\n.*?)^(?:---|\.\.\.)[ \t]*\r?$", re.S | re.M)
_JSON_ESCAPE = re.compile(r"\\(?:u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})|.)", re.I)
_WORD = re.compile(r"[^\s,\]}]*")
_SLIPS = {
    r"^ *\t\s*[^\s#]": "YAML cannot be indented with tabs. Use spaces.",
    r"^```": "This is a Markdown code fence. Remove it, and the one that closes it.",
    r"^\s*/[/*]": "JSON has no comments, and YAML's begin with #. Remove this one.",
    r"(?:^ *|[:-])\xa0": "This line holds a no-break space. Type a plain one in its place.",
}
_TAGS = {f"tag:yaml.org,2002:{x}" for x in ("str", "bool", "int", "float", "seq", "map")}


class _Placed(Struct, kw_only=True):
    is_aliased: bool = False


class Scalar(_Placed):
    line: int
    text: str
    quoted: bool


class Sequence(_Placed):
    line: int
    items: list[Node]


class Mapping(_Placed):
    line: int
    values: dict[str, Node]
    key_lines: dict[str, int]

    def get(self, key: str) -> Node | None:
        """The key's value. Null means the same as omitted."""
        node = self.values.get(key)
        return None if node is None or is_null(node) else node

    def text(self, key: str) -> str | None:
        node = self.get(key)
        return node.text if isinstance(node, Scalar) else None

    def has(self, *keys: str) -> bool:
        """Whether any of the keys is written, even as null."""
        return not self.values.keys().isdisjoint(keys)


type Node = Scalar | Sequence | Mapping


def is_null(node: Node) -> bool:
    return isinstance(node, Scalar) and not node.quoted and node.text in _NULLS


def as_boolean(node: Node) -> bool | None:
    if isinstance(node, Scalar) and not node.quoted:
        return _BOOLEANS.get(node.text.lower())
    return None


def read_documents(path: Path, report: Report, *, has_secrets: bool = False) -> list[Node]:
    """The file's documents, less the empty ones. Raises `InvalidFile` if it cannot be parsed.

    If it has secrets, or looks it, the parser's messages that quote it keep only their lines.
    """
    if is_terraform(path):
        raise report.fatal(None, TERRAFORM)
    text = read_text(path, report)
    if not (has_secrets or SIGNS_OF_SECRETS.search(text)):
        return parse_documents(text, report, is_markdown=is_markdown(path))
    parsing = Report(report.file)
    with suppress(InvalidFile):
        documents = parse_documents(text, parsing, is_markdown=is_markdown(path))
        if not parsing.errors:
            return documents
    for problem in parsing.errors:
        report.error(problem.line, _MISREAD if '"' in problem.message else problem.message)
    raise InvalidFile(report.errors)


def is_markdown(path: Path) -> bool:
    return path.suffix.lower() in (".md", ".markdown")


def is_terraform(path: Path) -> bool:
    return path.name.endswith((".tf", ".tfvars", ".tf.json", ".hcl"))


def parse_documents(text: str, report: Report, *, is_markdown: bool = False) -> list[Node]:
    if is_markdown:
        if not (front_matter := _FRONT_MATTER.match(text)):
            raise report.fatal(1, "A Markdown file must begin with YAML between two `---` lines.")
        text = front_matter[1]
    elif text.lstrip().startswith(("{", "[")):
        text = _JSON_ESCAPE.sub(_join_surrogates, text.replace("\t", " "))
    try:
        return _Builder(text, report).documents()
    except yaml.MarkedYAMLError as error:
        raise report.fatal(*_explain_syntax(error, text)) from None
    except UnicodeDecodeError:  # libyaml passes on the %-escapes of a tag unchecked
        raise report.fatal(None, "YAML reads a leading ! as a tag. Remove or quote it.") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise report.fatal(line, "This line holds a control character. Remove it.") from None


def from_value(value: object, report: Report, depth: int = 0) -> Node:
    """The tree for parsed JSON, or for an SDK's model. Its nodes have no lines."""
    if depth > MAX_DEPTH:
        raise report.fatal(None, f"Values nest deeper than the limit of {MAX_DEPTH}.")
    if dump := getattr(value, "model_dump", None):
        value = dump()
    if isinstance(value, abc.Mapping):
        values = {str(key): from_value(x, report, depth + 1) for key, x in value.items()}
        return Mapping(0, values, dict.fromkeys(values, 0))
    if isinstance(value, list | tuple):
        return Sequence(0, [from_value(x, report, depth + 1) for x in value])
    if value is None or isinstance(value, bool):
        return Scalar(0, json.dumps(value), quoted=False)
    return Scalar(0, str(value), quoted=isinstance(value, str))


def _join_surrogates(escape: re.Match[str]) -> str:
    """JSON escapes an emoji as two halves, which YAML does not accept."""
    return bytes.fromhex(escape[1] + escape[2]).decode("utf-16-be") if escape[1] else escape[0]


def _explain_syntax(error: yaml.MarkedYAMLError, text: str) -> tuple[int, str]:
    number = error.problem_mark.line if error.problem_mark else 0
    first = max(number - 2, 0)  # the parser may notice a slip a line or two late
    lines = text.splitlines()[first : number + 1]
    if "alias" in (error.context or "") and error.context_mark:
        return number + 1, _explain_alias(_WORD.findall(lines[-1], error.context_mark.column)[0])
    for offset, line in enumerate(lines, first + 1):
        for sign, advice in _SLIPS.items():
            if re.search(sign, line):
                return offset, advice
    began = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
    context = f" {error.context}{began}" if error.context else ""
    return number + 1, f"This is not valid YAML or JSON: {error.problem}{context}."


def _explain_alias(word: str) -> str:
    return (
        f"YAML reads a leading * as an alias, and this one has no anchor. Quote it: {quote(word)}."
    )


class _Builder:
    def __init__(self, text: str, report: Report) -> None:
        self._events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
        self._report = report
        self._anchors: dict[str, tuple[Node, int]] = {}  # with the number of nodes in each
        self._size = 0

    def documents(self) -> list[Node]:
        roots = (self._node(x, 0) for x in self._events if isinstance(x, yaml.NodeEvent))
        return [root for root in roots if not is_null(root)]

    def _node(self, event: Any, depth: int) -> Node:
        line = event.start_mark.line + 1
        if depth > MAX_DEPTH:
            raise self._report.fatal(line, f"Values nest deeper than the limit of {MAX_DEPTH}.")
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event.anchor or "", line)
        if event.tag and event.tag not in _TAGS:
            self._report.error(line, f"YAML reads {quote(event.tag)} as a tag. Remove or quote it.")

        before = self._size
        self._grow(1, line)
        node: Node
        if isinstance(event, yaml.ScalarEvent):
            self._grow(len(event.value) // _CHARACTERS_PER_NODE, line)
            quoted = bool(event.style) or event.tag == "tag:yaml.org,2002:str"
            node = Scalar(line, event.value, quoted)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Sequence(line, list(self._children(depth)))
        else:
            node = self._mapping(line, self._children(depth))
        if event.anchor:
            self._anchors[event.anchor] = node, self._size - before
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _alias(self, name: str, line: int) -> Node:
        if name not in self._anchors:
            raise self._report.fatal(line, _explain_alias(f"*{name}"))
        node, size = self._anchors[name]
        node.is_aliased = True
        self._grow(size, line)
        return node

    def _grow(self, nodes: int, line: int) -> None:
        self._size += nodes
        if self._size > MAX_NODES:
            raise self._report.fatal(
                line,
                f"With its aliases expanded, the file passes the limit of {MAX_NODES:,} values.",
            )

    def _mapping(self, line: int, children: Iterator[Node]) -> Mapping:
        mapping = Mapping(line, {}, {})
        has_merge = False
        for key, value in zip(children, children, strict=True):
            if not isinstance(key, Scalar):
                self._report.error(key.line, "A key must be text. Is this an unfilled template?")
            elif key.text in mapping.values:
                self._report.error(
                    key.line,
                    f"{quote(key.text)} is given twice, first on line "
                    f"{mapping.key_lines[key.text]}. Keep one.",
                )
            else:
                mapping.values[key.text] = value
                mapping.key_lines[key.text] = key.line
                has_merge |= key.text == "<<" and not key.quoted
        if has_merge:
            merged = mapping.values.pop("<<")
            self._merge(mapping, merged.items if isinstance(merged, Sequence) else [merged])
        return mapping

    def _merge(self, mapping: Mapping, sources: list[Node]) -> None:
        """YAML's `<<`: a mapping's own keys win, then those of the earlier source."""
        for source in sources:
            if not isinstance(source, Mapping):
                self._report.error(source.line, "`<<` can merge only mappings.")
                continue
            for key, value in source.values.items():
                mapping.values.setdefault(key, value)
                mapping.key_lines.setdefault(key, source.key_lines[key])
