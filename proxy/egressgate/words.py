"""Numbers and lists, as a message gives them."""

from collections.abc import Sequence


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(items: Sequence[object], most: int = 3) -> str:
    """The first few, and how many more there are."""
    listing = ", ".join(map(str, items[:most]))
    return f"{listing} and {len(items) - most:,} more" if len(items) > most else listing
