"""Where a rule was written."""

from typing import NamedTuple


class Place(NamedTuple):
    """It serves messages only, and takes no part when rules are compared."""

    file: str = ""
    line: int | None = None


NOWHERE = Place()
