"""The allowlist, the names that the load asks for, and their addresses."""

import zlib
from dataclasses import dataclass
from typing import Self

RELAYED_DOMAIN = "example.com"  # port 443 of these names is `origin`, which only imitates TLS
OPENED_DOMAIN = "example.net"  # and of these, nginx
TLS_ADDRESS = "127.2.0.1"


@dataclass(frozen=True)
class Hosts:
    entries: tuple[str, ...]
    allowed: tuple[str, ...]
    refused: tuple[str, ...]

    @classmethod
    def generate(cls, entries: int, distinct: int, domain: str = RELAYED_DOMAIN) -> Self:
        """One entry in three is a wildcard. The allowed names are spread evenly over the list."""
        patterns = tuple(
            f"*.cdn{n}.{domain}" if n % 3 == 2 else f"api.service{n}.{domain}"
            for n in range(entries)
        )
        return cls(
            patterns,
            tuple(patterns[n * entries // distinct].replace("*", "eu") for n in range(distinct)),
            tuple(f"api.unlisted{n}.{domain}" for n in range(distinct)),
        )


OPENED = Hosts.generate(10, 5, OPENED_DOMAIN)


def address_of(name: str) -> str:
    """Each relayed name has a loopback address of its own, but for chance."""
    if name.rstrip(".").endswith(OPENED_DOMAIN):
        return TLS_ADDRESS
    high, low = divmod(zlib.crc32(name.encode()) % (256 * 254), 254)
    return f"127.1.{high}.{low + 1}"
