"""Typed fields of a document. A wrong one is reported, and then reads as if it were left out."""

import re
from collections.abc import Collection, Iterable

from egressgate.files.document import Mapping, Node, Scalar, Sequence, as_boolean, is_null
from egressgate.files.networking import closest
from egressgate.files.problems import Report, quote
from egressgate.rules.place import Place

_POSITIVE = re.compile(r"[1-9][0-9]{0,17}")
_IN_A_CONFIG = "It goes in the toolset's `configs`, in the entry for"
# Keys that would limit nothing where they stand.
_HOMES = {
    "allowed_domains": f"{_IN_A_CONFIG} `web_fetch` or `web_search`.",
    "blocked_domains": f"{_IN_A_CONFIG} `web_fetch` or `web_search`.",
    "max_content_tokens": f"{_IN_A_CONFIG} `web_fetch`.",
    "url_sources": f"{_IN_A_CONFIG} `web_fetch`.",
    "user_location": f"{_IN_A_CONFIG} `web_search`.",
    "web_fetch": "Write `{name: web_fetch}` in the toolset's `configs`.",
    "web_search": "Write `{name: web_search}` in the toolset's `configs`.",
    "configs": "It goes in a toolset, under `tools`.",
    "default_config": "It goes in a toolset, under `tools`.",
    "enabled": "It goes in `default_config`, or in an entry of `configs`.",
    "tools": "It goes at the top of an agent, or in an `agent_with_overrides`.",
    "mcp_servers": "It goes at the top of an agent, or in an `agent_with_overrides`.",
    "agents": "It goes under `multiagent`, with `type: coordinator`.",
    "predefined_agents": "It goes under `multiagent.subagents` or `multiagent.workflows`.",
    "subagents": "It goes under `multiagent`, with `type: multiagent_20261001`.",
    "workflows": "It goes under `multiagent`, with `type: multiagent_20261001`.",
    "networking": "It belongs to an environment.",
    "allowed_hosts": "It belongs to an environment. The web tools take `allowed_domains`.",
}


class Fields:
    """One mapping, with the name that messages give it."""

    def __init__(self, node: Mapping, label: str, report: Report) -> None:
        self.node = node
        self.label = label
        self.report = report

    @classmethod
    def of(cls, node: Node, label: str, report: Report) -> Fields | None:
        if isinstance(node, Mapping):
            return cls(node, label, report)
        report.error(node.line, f"Expected a mapping for {label}.")
        return None

    def place(self, key: str | None = None) -> Place:
        """The key's line, or the mapping's if the key is absent."""
        return Place(self.report.file, self.node.key_lines.get(key or "", self.node.line) or None)

    def error(self, key: str | None, message: str) -> None:
        self.report.error(self.place(key).line, message)

    def check_keys(self, known: Collection[str], *, is_open: bool = False) -> None:
        """Report slips as errors. Other unknown keys get a warning, unless the mapping is open."""
        for key in self.node.values:
            if key in known or (value := self.node.get(key)) is None:
                continue
            if key in _HOMES:
                self.error(key, f"`{key}` is in the wrong place. {_HOMES[key]}")
            elif is_open and value.is_aliased:
                continue  # it is here to be an anchor
            elif meant := closest(key, known, cutoff=0.8 if is_open else 0.65):
                self.error(key, f"{quote(key)} is not a known key. Did you mean `{meant}`?")
            elif not is_open:
                self.report.warn(
                    self.place(key).line,
                    f"{quote(key)} is not a known key of {self.label}, so the API may reject it.",
                )

    def text(self, key: str, *, required: bool = False) -> str | None:
        node = self.node.get(key)
        if isinstance(node, Scalar) and (node.text or not required):
            return node.text
        if node and not isinstance(node, Scalar):
            self.error(key, f"`{key}` must be text.")
        elif required:
            self.error(key, f"`{key}` is missing from {self.label}.")
        return None

    def choice[T: str](self, key: str, choices: Collection[T]) -> T | None:
        """A required field with a few possible values."""
        text = self.node.text(key)
        for choice in choices:
            if choice == text:
                return choice
        found = f"is {quote(text)}" if text else "is missing"
        self.error(key, f"The `{key}` of {self.label} {found}. Write {_one_of(choices)}.")
        return None

    def boolean(self, key: str, default: bool) -> bool:
        node = self.node.get(key)
        value = as_boolean(node) if node else default
        if value is None:
            self.error(key, f"`{key}` must be `true` or `false`, without quotes.")
        return default if value is None else value

    def positive(self, key: str) -> int | None:
        node = self.node.get(key)
        if isinstance(node, Scalar) and not node.quoted and _POSITIVE.fullmatch(node.text):
            return int(node.text)
        if node:
            self.error(key, f"`{key}` must be a whole number above 0, in digits without quotes.")
        return None

    def mapping(self, key: str) -> Fields | None:
        node = self.node.get(key)
        return Fields.of(node, f"`{key}`", self.report) if node else None

    def items(self, key: str, most: int | None = None) -> list[Node] | None:
        node = self.node.get(key)
        if not isinstance(node, Sequence):
            if node:
                self.error(key, f"`{key}` must be a list. Put its entries in [brackets].")
            return None
        if most and len(node.items) > most:
            self.error(key, f"`{key}` has {len(node.items):,} entries, and the limit is {most}.")
        return node.items

    def mappings(self, key: str, most: int | None = None) -> list[Fields]:
        label = f"an entry of `{key}`"
        entries = (Fields.of(node, label, self.report) for node in self.items(key, most) or ())
        return list(filter(None, entries))


def as_text(node: Node) -> str | None:
    """The text of a list's entry, unless it is null, a boolean or a collection."""
    is_text = isinstance(node, Scalar) and not is_null(node) and as_boolean(node) is None
    return node.text if isinstance(node, Scalar) and is_text else None


def _one_of(choices: Iterable[str]) -> str:
    *others, last = (f"`{choice}`" for choice in choices)
    return f"{', '.join(others)} or {last}" if others else last
