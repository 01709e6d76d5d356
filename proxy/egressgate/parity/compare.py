"""Where two runs of the probes differ, whichever routes each sandbox has."""

from msgspec import Struct

from egressgate.parity.engine.model import GOT_THROUGH, WAS_REFUSED
from egressgate.parity.engine.stored import Stored


class Difference(Struct):
    id: str
    first: str
    second: str
    is_decisive: bool
    """Whether one sandbox got through where the other was refused."""


def compare(first: dict[str, Stored], second: dict[str, Stored]) -> list[Difference]:
    differences = []
    for key in first | second:
        a, b = (run[key].outcome if key in run else "not probed" for run in (first, second))
        if a != b and {a, b} != set(GOT_THROUGH):
            is_decisive = bool({a, b} & set(GOT_THROUGH) and {a, b} & set(WAS_REFUSED))
            differences.append(Difference(key, a, b, is_decisive))
    return sorted(differences, key=lambda x: (not x.is_decisive, x.id))


def have_common_ground(first: dict[str, Stored], second: dict[str, Stored]) -> bool:
    """Whether any probe was conclusive in both."""
    settled = (*GOT_THROUGH, *WAS_REFUSED)
    return any(
        x.outcome in settled and key in second and second[key].outcome in settled
        for key, x in first.items()
    )
