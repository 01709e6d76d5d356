"""Entries of `allowed_hosts`: `example.com` is itself, and `*.example.com` is what lies below."""

import re
from collections.abc import Iterable
from typing import NewType

from egressgate.rules.host import Host, InvalidHost, is_address, parse_host, to_ascii

Pattern = NewType("Pattern", str)

_WITH_PORT = re.compile(r"(?:[^:]*|\[.*\]):[0-9]*")
_DOMAIN = re.compile(r"\w[\w-]{0,62}(?:\.[\w-]{1,63}){1,9}")


class InvalidPattern(ValueError):
    """The message completes a sentence that begins `entry "…"`."""


def parse_pattern(text: str) -> Pattern:
    # The first two messages are the API's own.
    if "://" in text:
        raise InvalidPattern(
            'contains a URL scheme. Entries must be bare hostnames like "google.com".'
        )
    if ":" in text and _WITH_PORT.fullmatch(text):
        raise InvalidPattern("contains a port. Entries must be bare hostnames without ports.")
    if "/" in text:
        raise InvalidPattern("contains a path or an address range. Entries must be bare hostnames.")
    if "," in text or " " in text.strip():
        raise InvalidPattern("holds more than one name. Give each host an entry of its own.")
    if text != text.strip():
        raise InvalidPattern("begins or ends with white space. Remove it.")

    wildcard = text.startswith("*.")
    name = text.removeprefix("*.")
    if "*" in name or name.startswith("."):
        raise InvalidPattern(_explain_wildcard(text))
    if name.startswith("[") and name.endswith("]") and ":" in name:
        name = name[1:-1]
    try:
        host = parse_host(to_ascii(name))
    except InvalidHost as error:
        raise InvalidPattern(f"is not a host name: {error}.") from None
    if wildcard and is_address(host):
        raise InvalidPattern("puts a wildcard on an IP address. List each address by itself.")
    return Pattern(f"*.{host}" if wildcard else host)


def _explain_wildcard(text: str) -> str:
    if not text.strip("*."):
        return "is not a host name. Only `type: unrestricted` covers every host."
    domain = text.rpartition("*")[2].strip(".")
    if domain.startswith("-"):  # the rest of a label, as in *-api.example.com
        domain = domain.partition(".")[2]
    if not _DOMAIN.fullmatch(domain):  # never suggest *.com
        domain = "example.com"
    return f'is not a valid wildcard. For subdomains at any depth, write "*.{domain}".'


def base_of(pattern: Pattern) -> Host:
    """The host that a pattern names, or whose subdomains it covers."""
    return Host(pattern.removeprefix("*."))


class PatternSet:
    """Matches with one lookup for each label of the host, however many patterns there are."""

    def __init__(self, patterns: Iterable[Pattern] = ()) -> None:
        # A wildcard is kept as ".example.com", which no host can equal.
        self._by_key = {pattern.removeprefix("*"): pattern for pattern in patterns}

    def __contains__(self, pattern: str) -> bool:
        return pattern.removeprefix("*") in self._by_key

    def match(self, host: Host) -> Pattern | None:
        """The most specific pattern that covers the host."""
        pattern = self._by_key.get(host)
        dot = 0
        while pattern is None and (dot := host.find(".", dot + 1)) > 0:
            pattern = self._by_key.get(host[dot:])
        return pattern
