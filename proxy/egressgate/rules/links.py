"""Web addresses: reading one, finding them in text, and telling when two are the same page."""

import re
from collections.abc import Iterator
from itertools import islice
from string import punctuation
from typing import NewType
from urllib.parse import quote

from msgspec import Struct

from egressgate.rules.host import DEFAULT_PORTS, Host, InvalidHost, format_authority, parse_target

MAX_LENGTH = 8192

PageKey = NewType("PageKey", str)

_PARTS = re.compile(
    r"(?:(?P<scheme>[a-zA-Z][a-zA-Z0-9+.-]*+)://)?(?P<authority>[^/?#]*)(?P<target>[^#]*)"
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")

# What ends a URL in prose, JSON, HTML or Markdown, with typographic quotes and CJK punctuation.
_STOP = (
    r"\s\x00-\x1f<>\"`\\|{}\xab\xbb\u2018-\u201f\u3001\u3002\u3008-\u3011"
    r"\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f"
)
# Every repeat is possessive, and a match begins only where a word does, so a search is linear.
_PIECE = rf"""
    [^{_STOP}()\[\],;'?]++
  | [,;](?!https?://)                                       # unless it parts two URLs
  | '(?=[\w%/])                                             # unless it closes a quotation
  | \( [^{_STOP}()]*+ \) | \[ [^{_STOP}\[\]]*+ \] | \{{ [^{_STOP}]*+ \}}    # brackets only in pairs
"""
_REST = rf"(?:{_PIECE})*+ (?: \? (?: {_PIECE} | \? | \|(?!https?://) )*+ )?"  # a query may hold `|`
_FULL = re.compile(rf"https?://{_REST}", re.VERBOSE | re.IGNORECASE)
_ANY = re.compile(
    rf"""(?<![a-z0-9+.-]) [a-z][a-z0-9+.-]*+:// {_REST}     # of any scheme, to pass over it whole
      | https?:// {_REST}
      | (?<![\w.@/\\-]) [\w-]++ (?:\.[\w-]++)++ (?![@+]) (?:(?=[/?\#]|:[0-9]) {_REST})?""",
    re.VERBOSE | re.IGNORECASE,
)
_JSON_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(/)|[nrt\\])")
# A bar may end a table's cell, and Chinese, Japanese or Korean may follow a URL without a space.
_MAY_END = re.compile(r"\||(?<=[a-zA-Z0-9])[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7a3]")
_SENTENCE_ENDS = ".,;:!?*_~\u2026"


class InvalidUrl(ValueError):
    """The message says what is wrong and never quotes the input."""


class Url(Struct, frozen=True, gc=False):
    scheme: str
    host: Host
    port: int
    target: str
    """The path and query, in ASCII. A fragment is never sent, so it is not kept."""

    def __str__(self) -> str:
        return f"{self.scheme}://{self._authority}{self.target}"

    @property
    def key(self) -> PageKey:
        """Equal for URLs that differ only in http against https, `www.` or a final slash."""
        path, mark, query = self.target.partition("?")
        authority = self._authority
        if authority.count(".") > 1:  # www.com is not com
            authority = authority.removeprefix("www.")
        return PageKey(authority + path.removesuffix("/") + mark + query)

    @property
    def _authority(self) -> str:
        is_usual = self.port == DEFAULT_PORTS[self.scheme]
        return format_authority(self.host, None if is_usual else self.port)


def parse_url(text: str) -> Url:
    """Read an http or https URL. Without a scheme, it is https."""
    if len(text := text.strip()) > MAX_LENGTH:
        raise InvalidUrl(f"it is longer than {MAX_LENGTH:,} characters")
    if _CONTROL.search(text):
        raise InvalidUrl("it holds a control character")
    parts = _PARTS.match(text)
    assert parts
    scheme = (parts["scheme"] or "https").lower()
    if scheme not in ("http", "https"):
        raise InvalidUrl("only http and https can be fetched")
    if "@" in parts["authority"]:
        raise InvalidUrl("it holds a user name or password")
    try:
        host, port = parse_target(f"{scheme}://{parts['authority']}")
    except InvalidHost as error:
        raise InvalidUrl(str(error)) from None
    target = quote(parts["target"], safe=punctuation)
    return Url(scheme, host, port or DEFAULT_PORTS[scheme], "/" + target.removeprefix("/"))


def key_of(text: str) -> PageKey | None:
    try:
        return parse_url(text).key
    except InvalidUrl:
        return None


def find_pages(text: str, *, bare: bool, most: int | None = None) -> Iterator[PageKey]:
    """The URLs in a text, or the first `most`; if `bare`, those without a scheme too.

    Punctuation at the end may be the sentence's or the URL's, and `&amp;` may be HTML's, so each
    reading is given. JSON's escapes are undone, as most tools answer in JSON.
    """
    text = _JSON_ESCAPE.sub(lambda x: chr(int(x[1], 16)) if x[1] else x[2] or " ", text)
    for found in islice((_ANY if bare else _FULL).finditer(text), most):
        readings = {found[0], _MAY_END.split(found[0], maxsplit=1)[0], found[0].rstrip("|")}
        readings |= {x.rstrip(_SENTENCE_ENDS) for x in readings}
        if "&amp;" in found[0]:
            readings |= {x.replace("&amp;", "&") for x in readings}
        for reading in readings:
            if key := key_of(reading):
                yield key
