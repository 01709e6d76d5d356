"""The text of an HTML page, with its links in full, in time that follows the page's size.

The standard library's parser is quadratic on some malformed pages, and here a stranger writes them.
"""

import re
from collections.abc import Iterator
from html import unescape
from urllib.parse import quote, urljoin

from egressgate.rules.links import MAX_LENGTH

_TOKEN = re.compile(
    r"""(?P<text> [^<]++ | <(?![a-zA-Z/!?]) )
      | <!-- .*? (?:-->|\Z)
      | <(?P<close>/?) (?P<name>[a-zA-Z][^\s/>]*+)
         (?P<attributes> (?: [^>=]++ | =\s*+(?:"[^"]*+"?|'[^']*+'?)? )*+ ) >?
      | <[^>]*+>?""",
    re.VERBOSE | re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""([^\s/=]++)(?:\s*+=\s*+(?:"([^"]*+)"?|'([^']*+)'?|(\S*+)))?""")
_UNSEEN = {
    name: re.compile(rf"</{name}\b|\Z", re.IGNORECASE)
    for name in ("script", "style", "template", "title")
}
_TITLE = re.compile(r"<title\b[^<>]{0,200}+>([^<]{0,500}+)", re.IGNORECASE)
_LONG_NUMBER = re.compile(r"&#[0-9]{8,}+;?")  # `unescape` raises for thousands of digits
_REFERENCE = re.compile(r"&#?\w{1,32}+;")  # in a URL, `&region=` and `&copy=` are none
_SPACE = re.compile(r"\s+")
_PARAGRAPHS = ("p", "pre", "blockquote", "table", "ul", "ol", "dl", "hr", "section", "article")
_LINES = ("br", "div", "li", "tr", "dt", "dd", "header", "footer", "nav", "main", "figcaption")
_HEADINGS = {f"h{level}": "#" * level + " " for level in range(1, 7)}
# What parts the text on either side of a tag. Of several in a row, the last in _GAPS wins.
_GAPS = ("", " ", " | ", "\n", "\n\n")
_GAP_AT = dict.fromkeys(("td", "th"), 2) | dict.fromkeys(_LINES, 3)
_GAP_AT |= dict.fromkeys((*_PARAGRAPHS, *_HEADINGS), 4)
_MARKS = {"li": "- ", **_HEADINGS}


def title_of(html: str) -> str | None:
    found = _TITLE.search(html)
    return (" ".join(_unescape(found[1]).split()) or None) if found else None


def text_of(html: str, url: str) -> Iterator[str]:
    """One piece for each tag or run of text, perhaps empty, so that the caller can stop early."""
    writer, link, in_pre = _Writer(), None, False
    for name, opens, text in _tokens(html):
        piece = ""
        if name is None:
            piece = writer.verbatim(text) if in_pre else writer.words(text)
        elif name == "a":
            piece = writer.end_link(link) if link else ""
            link = _target(text, url) if opens else None
            writer.begin_link(link is not None)
        elif name == "base" and opens:
            url = _target(text, url) or url
        elif name in _GAP_AT:
            writer.part(_GAP_AT[name], _MARKS.get(name) if opens else None)
            in_pre = opens if name == "pre" else in_pre
        yield piece
    yield writer.end_link(link) if link else ""


def _tokens(html: str) -> Iterator[tuple[str | None, bool, str]]:
    """A tag's name, whether it opens, and its attributes; or None, and text."""
    position = 0
    while token := _TOKEN.match(html, position):
        position = token.end()
        name, opens = (token["name"] or "").lower(), not token["close"]
        if token["text"]:
            yield None, False, _unescape(token["text"])
            continue
        is_empty = name == "title" and token[0].endswith("/>")  # as an inline SVG may have it
        if (
            opens
            and not is_empty
            and name in _UNSEEN
            and (end := _UNSEEN[name].search(html, position))
        ):
            position = end.start()
        yield name, opens, token["attributes"] or ""


def _target(attributes: str, base: str) -> str | None:
    """Where a tag's `href` leads, if to another web page."""
    found = (x for x in _ATTRIBUTE.finditer(attributes) if x[1].lower() == "href")
    href = next((x[2] or x[3] or x[4] or "" for x in found), "")
    href = _REFERENCE.sub(lambda x: _unescape(x[0]), href).strip()
    if not href or href.startswith("#") or len(href) > MAX_LENGTH:
        return None
    try:
        url = urljoin(base, href)
    except ValueError:
        return None
    if len(url) > MAX_LENGTH or not url.lower().startswith(("http://", "https://")):
        return None
    return quote(url, safe="!#$%&*+,/:;=?@[]")  # so that nothing in it can end the link


def _unescape(text: str) -> str:
    return unescape(_LONG_NUMBER.sub("\ufffd", text))


class _Writer:
    """Holds back gaps, list marks and a link's bracket until there is text to follow them."""

    def __init__(self) -> None:
        self._gap = 0
        self._mark = self._bracket = ""
        self._has_begun = False

    def part(self, gap: int, mark: str | None = None) -> None:
        self._gap = max(self._gap, gap)
        self._mark = mark or self._mark

    def words(self, text: str) -> str:
        self.part(text[:1].isspace())
        piece = self.verbatim(_SPACE.sub(" ", text).strip())
        self.part(text[-1:].isspace())
        return piece

    def verbatim(self, text: str) -> str:
        if not text:
            return ""
        before = _GAPS[self._gap if self._has_begun else 0] + self._mark + self._bracket
        self._gap, self._mark, self._bracket, self._has_begun = 0, "", "", True
        return before + text

    def begin_link(self, is_link: bool) -> None:
        self._bracket = "[" if is_link else ""

    def end_link(self, url: str) -> str:
        return self.verbatim(f"]({url})") if self._bracket else f"]({url})"
