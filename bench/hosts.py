"""The allowlist, the names that the load asks for, and their addresses."""

import zlib
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Hosts:
    entries: tuple[str, ...]
    allowed: tuple[str, ...]
    refused: tuple[str, ...]

    @classmethod
    def generate(cls, entries: int, distinct: int) -> Self:
        """One entry in three is a wildcard. The allowed names are spread evenly over the list."""
        patterns = tuple(
            f"*.cdn{n}.example.com" if n % 3 == 2 else f"api.service{n}.example.com"
            for n in range(entries)
        )
        return cls(
            patterns,
            tuple(patterns[n * entries // distinct].replace("*", "eu") for n in range(distinct)),
            tuple(f"api.unlisted{n}.example.com" for n in range(distinct)),
        )


def address_of(name: str) -> str:
    """Each name has a loopback address of its own, but for chance."""
    high, low = divmod(zlib.crc32(name.encode()) % (256 * 254), 254)
    return f"127.1.{high}.{low + 1}"
