"""From a reply's body to the document that the model reads."""

import base64
import codecs
import re
from collections.abc import Iterable
from typing import Any

from egressgate.webtools.deadline import Deadline
from egressgate.webtools.markup import text_of, title_of
from egressgate.webtools.results import FetchError

BYTES_A_TOKEN = 4  # of UTF-8: an estimate, as the model's tokenizer is not public

_HTML = {"text/html", "application/xhtml+xml"}
_TEXT = re.compile(r"text/.*|application/(?:.*\+)?(?:json|xml|yaml|toml|javascript|x-ndjson)")
_CHARSET = re.compile(r"""charset\s?=\s?["']?([\w-]{1,40})""", re.IGNORECASE | re.ASCII)
_LOOKS_HTML = re.compile(rb"\s*+<(?:!doctype html|html)", re.IGNORECASE)
_BOMS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Python has these, and no browser does. They can be quadratic, or give text that is not Unicode.
_NOT_CHARSETS = {"idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7"}


def document(
    url: str, content_type: str, body: bytes, most_bytes: int, deadline: Deadline
) -> dict[str, Any]:
    """A `document` block. Text is cut at `most_bytes`; a PDF cannot be."""
    media_type = re.split("[;,]", content_type)[0].strip().lower() or _guess_type(body)
    if media_type == "application/pdf":
        data = base64.b64encode(body).decode()
        source = {"type": "base64", "media_type": media_type, "data": data}
        return {"type": "document", "source": source, "context": f"Fetched from {url}"}
    is_html = media_type in _HTML
    if not (is_html or _TEXT.fullmatch(media_type)):
        raise FetchError("unsupported_content_type", "It is not text, HTML or a PDF.")

    text = _decode(body, f"{content_type} {body[:1024].decode('latin-1') if is_html else ''}")
    data, is_cut = _first(text_of(text, url) if is_html else [text], most_bytes, deadline)
    block = {
        "type": "document",
        "source": {"type": "text", "media_type": "text/plain", "data": data or "(no text)"},
        "context": f"Fetched from {url}{' and cut short' if is_cut else ''}",
    }
    return block | {"title": title} if is_html and (title := title_of(text)) else block


def _guess_type(body: bytes) -> str:
    if body.startswith(b"%PDF-"):
        return "application/pdf"
    if _LOOKS_HTML.match(body):
        return "text/html"
    return "application/octet-stream" if b"\0" in body[:1024] else "text/plain"


def _decode(body: bytes, hints: str) -> str:
    """As for a browser, ISO-8859-1 means Windows-1252, which adds typographic quotes."""
    marked = [name for mark, name in _BOMS.items() if body.startswith(mark)]
    for name in (*marked, *_CHARSET.findall(hints)):
        try:
            if (codec := codecs.lookup(name).name) not in _NOT_CHARSETS:
                return body.decode("cp1252" if codec == "iso8859-1" else codec, "replace")
        except LookupError, ValueError:
            continue
    return body.decode(errors="replace")


def _first(pieces: Iterable[str], most_bytes: int, deadline: Deadline) -> tuple[str, bool]:
    """The text that fits, and whether there was more."""
    data = bytearray()
    for piece in pieces:
        data += piece.encode(errors="replace")
        if len(data) > most_bytes:
            return data[:most_bytes].decode(errors="ignore"), True
        deadline.left()
    return data.decode(), False
