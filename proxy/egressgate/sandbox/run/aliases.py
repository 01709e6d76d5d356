"""A folder may be mounted twice, as the whole disk is under WSL. A file then has several paths."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class _Mount(NamedTuple):
    device: bytes
    root: Path
    """The part of the device that it shows."""
    point: Path


def with_aliases(paths: Iterable[Path]) -> list[Path]:
    if not (found := dict.fromkeys(paths)):
        return []
    lines = map(bytes.split, Path("/proc/self/mountinfo").read_bytes().split(b"\n")[:-1])
    mounts = [_Mount(x[2], _unescape(x[3]), _unescape(x[4])) for x in lines]
    for path in list(found):
        for alias in _candidates(Path(os.path.realpath(path)), mounts):
            with suppress(OSError):
                if alias.samefile(path):
                    found[alias] = None
    return list(found)


def _candidates(path: Path, mounts: list[_Mount]) -> set[Path]:
    above = {path, *path.parents}
    return {
        other.point / on_device.relative_to(other.root)
        for own in mounts
        if own.point in above
        for on_device in [own.root / path.relative_to(own.point)]
        for other in mounts
        if other is not own and other.device == own.device and on_device.is_relative_to(other.root)
    }


def _unescape(field: bytes) -> Path:
    return Path(os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda x: bytes([int(x[1], 8)]), field)))
