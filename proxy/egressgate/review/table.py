"""The rows for one URL, as a table whose last column wraps."""

import textwrap

from egressgate.files.problems import printable
from egressgate.review.paths import Row

DECISIONS = {True: "allow", False: "deny", None: "n/a"}

_HEADINGS = ("PATH", "VERDICT", "RULE", "THE AGENT GETS")
_NARROWEST = 30


def table(rows: list[Row], width: int | None) -> list[tuple[str, str, str]]:
    """Lines in three parts, so that the verdict can be coloured. No `width` means no wrapping.

    Where the last column would be too narrow, it goes under the rule instead.
    """
    cells = [(x.credential or x.via, DECISIONS[x.allowed], x.why, x.result) for x in rows]
    texts = [_HEADINGS, *(tuple(map(printable, row)) for row in cells)]
    first, second, third = (max(len(row[column]) for row in texts) + 2 for column in range(3))
    is_stacked = width is not None and width - first - second - third < _NARROWEST
    indent = first + second + (2 if is_stacked else third)
    lines = []
    for path, decision, why, result in texts:
        rest = _wrap(result, max(width - indent, _NARROWEST)) if width else [result]
        beside = why if is_stacked else why.ljust(third) + rest.pop(0)
        lines.append((path.ljust(first), decision.ljust(second), beside))
        lines += [("", "", " " * indent + line) for line in rest]
    return lines


def _wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
