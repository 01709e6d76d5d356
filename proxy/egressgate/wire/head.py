"""What request and reply heads have in common (RFC 9112).

llhttp, in its strict mode, vouches for a head's syntax. After that every CRLF in it starts a field,
so one regular expression can take out the few fields that concern a proxy. The rest go on as they
came, and the framing is always written anew.
"""

import re

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser, HttpResponseParser

MAX_HEAD = 64 * 1024
HEAD_SECONDS = 30

# Body lengths that are not a number of bytes.
CHUNKED = -1
UNTIL_CLOSE = -2

type Parser = HttpRequestParser | HttpResponseParser

# The target's name, the framing, and the hop-by-hop fields of RFC 9110, 7.6.1.
_OURS = re.compile(
    rb"\r\n(host|co(?:nnection|ntent-length)|t(?:ransfer-encoding|e)|upgrade|keep-alive"
    rb"|proxy-(?:connection|authorization|authenticate)):[ \t]*([^\r]*)",
    re.IGNORECASE,
)
FRAMING = frozenset({b"content-length", b"transfer-encoding"})
_KEEP_ALIVE = frozenset({b"keep-alive"})


class BadMessage(Exception):
    """The peer's fault. `detail` never quotes the peer, so it is safe in a reply and in the log."""

    def __init__(self, detail: str, status: int = 400) -> None:
        self.detail = detail
        self.status = status


def check_syntax(parser: Parser, data: bytes, is_whole: bool = True) -> None:
    try:
        parser.feed_data(data)
    except HttpParserUpgrade:  # llhttp's way to say that a CONNECT or an upgrade has ended
        if not is_whole:
            raise BadMessage("a line does not end in CRLF") from None
    except HttpParserError as error:
        raise BadMessage(f"this is not valid HTTP/1.1 ({error})") from None


class HeadReader:
    """Collects one head after another, in linear time however they are cut up."""

    __slots__ = ("_parser", "_parser_type", "partial")
    _parser: Parser

    def __init__(self, parser_type: type[HttpRequestParser | HttpResponseParser]) -> None:
        self._parser_type = parser_type
        self.partial: bytearray | None = None

    def feed(self, data: bytes) -> tuple[bytes, bytes] | None:
        """The head and the bytes that follow it, once it is whole."""
        if self.partial is None:
            data = data.lstrip(b"\r\n")  # RFC 9112, 2.2
            if (end := data.find(b"\r\n\r\n", 0, MAX_HEAD) + 4) > 3:
                return data[:end], data[end:]
            if not data:
                return None
            self.partial = bytearray()
            self._parser = self._parser_type(None)

        partial, had = self.partial, len(self.partial)
        partial += data
        if (end := partial.find(b"\r\n\r\n", max(had - 3, 0), MAX_HEAD) + 4) > 3:
            self.partial = None
            del self._parser
            return bytes(partial[:end]), bytes(partial[end:])
        # Do not wait for the end of nonsense.
        check_syntax(self._parser, data[: MAX_HEAD - had], is_whole=False)
        if len(partial) >= MAX_HEAD:
            raise BadMessage(f"the head is larger than {MAX_HEAD >> 10} KiB", 431)
        return None


def split_fields(block: bytes) -> tuple[bytes, dict[bytes, bytes], frozenset[bytes]]:
    """Split checked fields, each led by CRLF: those to pass on, ours, and `Connection` options."""
    parts = _OURS.split(block)
    ours: dict[bytes, bytes] = {}
    for index in range(1, len(parts), 3):
        name, value = parts[index].lower(), parts[index + 1].rstrip()
        ours[name] = ours[name] + b"," + value if name in ours else value
    others = b"".join(parts[::3])

    connection = ours.get(b"connection")
    if connection is None:
        return others, ours, frozenset()
    if connection == b"keep-alive":
        return others, ours, _KEEP_ALIVE
    options = frozenset(option.strip() for option in connection.lower().split(b","))
    return without(others, options), ours, options


def without(fields: bytes, names: frozenset[bytes]) -> bytes:
    first, *lines = fields.split(b"\r\n")
    kept = (line for line in lines if line.partition(b":")[0].lower() not in names)
    return b"\r\n".join((first, *kept))


def values_of(fields: bytes, name: bytes) -> list[bytes]:
    """The members of a field that is a list, in lower case (RFC 9110, 5.6.1)."""
    lines = fields.lower().split(b"\r\n" + name + b":")[1:]
    members = (x.strip() for line in lines for x in line.partition(b"\r")[0].split(b","))
    return list(filter(None, members))


def body_length(ours: dict[bytes, bytes], is_http10: bool, default: int) -> int:
    """RFC 9112, 6.3. llhttp has refused two lengths, and a length beside a transfer coding."""
    if b"transfer-encoding" in ours:
        if is_http10 or ours[b"transfer-encoding"].lower() != b"chunked":
            raise BadMessage("the only transfer coding is `chunked`, in HTTP/1.1")
        return CHUNKED
    length = ours.get(b"content-length")
    if length is None:
        return default
    if len(length) > 18:
        raise BadMessage("the Content-Length is too long")
    return int(length)
