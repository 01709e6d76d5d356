"""A suggestion as YAML, or as a diff. Its notes, and what it leaves out, are the log's own text."""

import textwrap
from collections.abc import Iterator
from itertools import takewhile

from egressgate.audit.suggestion import Suggestion
from egressgate.files.problems import printable
from egressgate.rules.environment import Networking
from egressgate.words import count, some


def render(suggestion: Suggestion) -> str:
    notes = {x.host: x.note for x in suggestion.entries}
    return "\n".join([*_block(suggestion.networking, notes), *_comments(suggestion)]) + "\n"


def render_diff(suggestion: Suggestion, current: Networking, name: str) -> str:
    notes = {x.host: x.note for x in suggestion.entries}
    unused = {
        x: "unused, or wider than the traffic" for x in current.allowed_hosts if x not in notes
    }
    before, after = (list(_block(x, notes | unused)) for x in (current, suggestion.networking))
    lines = ["# No change."] if before == after else list(_diff(before, after, printable(name)))
    return "\n".join([*lines, *_comments(suggestion)]) + "\n"


def _diff(before: list[str], after: list[str], name: str) -> Iterator[str]:
    """The lines that both have come in the same order, so one pass does; difflib is quadratic."""
    yield from (f"--- {name}", "+++ suggested", f"@@ -1,{len(before)} +1,{len(after)} @@")
    kept, coming = set(before) & set(after), iter(after)
    for line in before:
        if line in kept:
            yield from (f"+{new}" for new in takewhile(line.__ne__, coming))
        yield f" {line}" if line in kept else f"-{line}"
    yield from (f"+{new}" for new in coming)


def _block(networking: Networking, notes: dict[str, str]) -> Iterator[str]:
    yield "networking:"
    width = min(max(map(len, notes), default=0), 40) + 2
    for key, value in networking.as_block().items():
        if not (isinstance(value, list) and value):
            yield f"  {key}: {str(value).lower()}"
            continue
        yield f"  {key}:"
        for host in sorted(value, key=lambda x: x.split(".")[::-1]):
            yield f"    - {f'"{host}"':{width}}  # {printable(notes[host])}"


def _comments(suggestion: Suggestion) -> Iterator[str]:
    for offer in suggestion.offers:
        yield ""
        yield f"# Wider, in place of {some(offer.replaces)}:"
        yield f"#   {offer.line}"
        yield from _wrap(f"That would also open {offer.also_opens}.")
    if suggestion.left_out:
        yield ""
        yield "# Left out:"
        for entry in suggestion.left_out:
            yield printable(f"#   {entry.host}: {entry.note} ({count(entry.attempts, 'attempt')})")


def _wrap(text: str) -> list[str]:
    lines = textwrap.wrap(text, 98, break_long_words=False, break_on_hyphens=False)
    return [f"# {line}" for line in lines]
