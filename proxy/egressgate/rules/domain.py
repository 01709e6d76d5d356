"""Entries of `allowed_domains` and `blocked_domains`.

Unlike an entry of `allowed_hosts`, a domain covers itself and every subdomain.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any
from urllib.parse import quote, unquote_to_bytes, urljoin

from egressgate.rules.host import Host, InvalidHost, to_ascii
from egressgate.rules.place import NOWHERE, Place
from egressgate.rules.suffixes import is_shared

MAX_DOMAINS = 64
MAX_LENGTH = 255

_PLAIN = 'provide a plain hostname like "example.com"'
_ADDRESS = re.compile(r"\[.*|[0-9a-f.]*:[0-9a-f.]*:.*|(?:.*\.)?(?:[0-9]+|0x[0-9a-f]*)")
_LABEL = re.compile(r"(?!-)[a-z0-9_-]+(?<!-)")
_LOCAL_ENDINGS = ("localhost", "local", "internal", "localdomain", "invalid")
_IS_PLAIN = re.compile(r"(?:/(?!\.)[\w.-]*+)*+", re.ASCII)
_NOT_IN_PATH = "?#$,|^!"


class InvalidDomain(ValueError):
    """The message follows `allowed_domains.0: `. Only the one for IP addresses is the API's."""


@dataclass(frozen=True, slots=True)
class Domain:
    name: Host
    path: str = ""
    """Only `web_search` takes one. We read it as a prefix."""
    place: Place = field(default=NOWHERE, compare=False, repr=False)

    def __str__(self) -> str:
        return self.name + self.path

    def covers(self, host: str, path: str = "") -> bool:
        return is_within(host, self.name) and path.startswith(self.path)


class DomainSet:
    """Finds entries with one lookup for each label of a host, however many there are."""

    def __init__(self, domains: Iterable[Domain]) -> None:
        self._by_name: dict[str, list[Domain]] = {}
        for domain in domains:
            self._by_name.setdefault(domain.name, []).append(domain)

    def over(self, host: str) -> list[Domain]:
        """Those whose name covers the host, whatever their paths."""
        return [x for name in and_above(host) for x in self._by_name.get(name, ())]

    def covers(self, host: str, path: str = "") -> bool:
        return bool(self._by_name) and any(path.startswith(x.path) for x in self.over(host))


def and_above(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.partition(".")[2]


def is_within(host: str, domain: str) -> bool:
    return host.endswith(domain) and (host == domain or host[-len(domain) - 1] == ".")


def first_covering(domains: Iterable[Domain], host: str, path: str = "") -> Domain | None:
    return next((domain for domain in domains if domain.covers(host, path)), None)


def intersection(ours: tuple[Domain, ...], theirs: tuple[Domain, ...]) -> tuple[Domain, ...]:
    """What both lists cover: of each pair that overlaps, the narrower name with the longer path."""
    common: list[Domain] = []
    for narrower, wider in (ours, DomainSet(theirs)), (theirs, DomainSet(ours)):
        for narrow in narrower:
            for wide in wider.over(narrow.name):
                if narrow.path.startswith(wide.path):
                    common.append(narrow)
                elif wide.path.startswith(narrow.path):
                    common.append(replace(narrow, path=wide.path))
    return tuple(dict.fromkeys(common))


def parse_domain(text: str, *, takes_path: bool = False, place: Place = NOWHERE) -> Domain:
    if not 0 < len(text) <= MAX_LENGTH:
        raise InvalidDomain(f"a domain has 1 to {MAX_LENGTH} characters")
    if re.search(r"[\s\x00-\x1f\x7f]", text):
        raise InvalidDomain("white space is not supported; give each domain an entry of its own")
    if re.match(r"[^/]*://", text):
        raise InvalidDomain(f"a URL scheme is not supported; {_PLAIN}")
    name, slash, path = text.removesuffix("/").partition("/")
    host = _parse_name(name)
    if slash and not takes_path:
        raise InvalidDomain(f'only web_search takes a path; write "{host}"')
    if not path.isascii() or any(x in path for x in _NOT_IN_PATH):
        raise InvalidDomain(f"a path is ASCII, without any of {' '.join(_NOT_IN_PATH)}")
    return Domain(host, plain_path(slash + path), place)


def plain_path(path: str) -> str:
    """One spelling for each path, so that an escape or a `..` gets nothing past a prefix."""
    if _IS_PLAIN.fullmatch(path):
        return path
    path = quote(unquote_to_bytes(path.encode(errors="replace")), safe="/~@&'()*+=:")
    return urljoin("http://host", f"/.{path}").removeprefix("http://host") if "/." in path else path


def _parse_name(text: str) -> Host:
    if not text.isascii():
        raise InvalidDomain(f"a domain is ASCII; {_in_punycode(text)}")
    name = text.lower().removesuffix(".")
    if "@" in name:
        raise InvalidDomain(f"credentials are not supported; {_PLAIN}")
    if _ADDRESS.fullmatch(name):
        raise InvalidDomain(f"IP addresses are not supported; {_PLAIN}")
    if ":" in name:
        raise InvalidDomain(f"a port is not supported; {_PLAIN}")
    if "*" in name or name.startswith("."):
        raise InvalidDomain(
            f"wildcards are not supported, as a domain covers its subdomains already; {_PLAIN}"
        )
    labels = name.split(".")
    if not all(map(_LABEL.fullmatch, labels)):
        raise InvalidDomain(
            "a domain is labels of letters, digits, hyphens or underscores, joined by dots, "
            "and no label starts or ends with a hyphen"
        )
    if labels[-1] in _LOCAL_ENDINGS:
        raise InvalidDomain(f"the tools cannot reach local or internal names; {_PLAIN}")
    if len(labels) == 1 or _is_registry_suffix(name):
        raise InvalidDomain(f"a single label or a bare registry suffix is not supported; {_PLAIN}")
    return Host(name)


def _in_punycode(text: str) -> str:
    try:
        return f'write "{to_ascii(text)}"'
    except InvalidHost:
        return _PLAIN


def _is_registry_suffix(name: str) -> bool:
    """`co.uk` is one. `github.io` is a public suffix too, but a company's own domain."""
    return is_shared(name) and _registries().publicsuffix(name) == name


@cache
def _registries() -> Any:
    from publicsuffixlist import PublicSuffixList  # few lists hold a name that needs it

    return PublicSuffixList(accept_unknown=False, only_icann=True)
