"""What an export gives back, and the comment that heads it."""

import json
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass

from egressgate.rules.policy import Policy

_LONGEST_NAME = 100  # Squid reads the rest of an overlong comment as a directive


@dataclass(frozen=True)
class Export:
    text: str
    notes: tuple[str, ...]
    """Where the target will not do as the proxy does."""


def commented(policy: Policy, usage: str, notes: list[str], lines: Iterable[str]) -> Export:
    """An export in a format that has `#` comments, which then carry the notes too."""
    name = policy.environment
    source = f" from the environment {json.dumps(name[:_LONGEST_NAME])}" if name else ""
    head = [f"# Written by `egressgate export`{source}.", *_comment(usage, "# ", "# ")]
    if notes:
        head += ["#", "# Differences from egressgate:"]
        head += [line for note in notes for line in _comment(note, "# - ", "#   ")]
    return Export("\n".join([*head, "", *lines, ""]), tuple(notes))


def _comment(text: str, first: str, rest: str) -> list[str]:
    return textwrap.wrap(
        text,
        100,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )
