"""Host names in their one normal form.

Only this module makes a `Host`, and only a `Host` is matched, looked up, logged or put in a reply.
It is a lower-case ASCII name without a final dot, or the canonical text of an IP address.
"""

import ipaddress
import re
from functools import lru_cache
from typing import NewType

Host = NewType("Host", str)

DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}

_MAX_NAME = 253  # RFC 1035, 2.3.4
_NAME = re.compile(r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*")
# Resolvers read a name that ends in a number as IPv4: 127.1, 0x7f000001, 2130706433.
_ENDS_IN_NUMBER = re.compile(r"(?:^|\.)(?:[0-9]+|0x[0-9a-f]*)$")
_AUTHORITY = re.compile(
    r"(?:\[(?P<ipv6>[^\]:]*:[^\]]*)\]|(?P<name>[^:]*))(?::(?P<port>[0-9]{0,5}))?"
)
_TARGET = re.compile(r"(?:(?P<scheme>[a-zA-Z][a-zA-Z0-9+.-]*)://)?(?P<authority>[^/?#]*)")


class InvalidHost(ValueError):
    """The message says what is wrong and never quotes the input, so it is safe in any reply."""


def parse_host(text: str) -> Host:
    """Normalise a name or bare address as it appears on the wire, where only ASCII is valid."""
    if not text.isascii():
        raise InvalidHost("the host name is not ASCII")
    if ":" in text:
        return _parse_ipv6(text)
    name = text.lower().removesuffix(".")
    if len(name) > _MAX_NAME:
        raise InvalidHost(f"the host name is longer than {_MAX_NAME} characters")
    if not _NAME.fullmatch(name):
        raise InvalidHost(
            "a host name is labels of 1 to 63 letters, digits, hyphens or underscores, "
            "joined by dots"
        )
    if _ENDS_IN_NUMBER.search(name):
        try:
            ipaddress.IPv4Address(name)
        except ValueError:
            raise InvalidHost("an IPv4 address is four decimal numbers up to 255") from None
    return Host(name)


def to_ascii(text: str) -> str:
    """Spell a name that a person typed in Punycode, as browsers do (UTS 46)."""
    if text.isascii():
        return text
    import idna  # few runs need it, and every run would pay for the import

    try:
        labels = idna.uts46_remap(text, std3_rules=False).split(".")
        return ".".join(x if x.isascii() else idna.alabel(x).decode() for x in labels)
    except ValueError:
        raise InvalidHost("it is not a valid international domain name") from None


@lru_cache(maxsize=8192)
def parse_authority(text: str) -> tuple[Host, int | None]:
    """Split `host[:port]`, where an IPv6 address is in brackets (RFC 3986, 3.2)."""
    match = _AUTHORITY.fullmatch(text)
    if not match:
        raise InvalidHost("write HOST or HOST:PORT, with an IPv6 address in brackets")
    port = int(match["port"]) if match["port"] else None
    if port is not None and not 0 < port < 65536:
        raise InvalidHost("a port is a number from 1 to 65535")
    return parse_host(match["ipv6"] or match["name"]), port


def parse_target(text: str) -> tuple[Host, int | None]:
    """Find the host and port in what a person types: a name, `host:port` or a URL."""
    match = _TARGET.match(text.strip())
    assert match
    if re.search(r"[\\\s]", match["authority"]):  # clients disagree on where such a host ends
        raise InvalidHost("a host cannot hold a backslash or white space")
    authority = match["authority"].rpartition("@")[2]
    if authority.count(":") > 1 and not authority.startswith("["):
        return parse_host(authority), None
    name, colon, rest = authority.partition(":")
    host, port = parse_authority(to_ascii(name) + colon + rest)
    return host, port or DEFAULT_PORTS.get((match["scheme"] or "").lower())


def format_authority(host: str, port: int | None) -> str:
    name = f"[{host}]" if ":" in host else host
    return name if port is None else f"{name}:{port}"


def is_address(host: Host) -> bool:
    return ":" in host or host.rpartition(".")[2].isdigit()


def _parse_ipv6(text: str) -> Host:
    try:
        address = ipaddress.IPv6Address(text)
    except ValueError:
        raise InvalidHost("it is not a valid IPv6 address") from None
    if address.scope_id:
        raise InvalidHost("an IPv6 address cannot have a zone here")
    return Host(str(address.ipv4_mapped or address))
