"""What a stream is searched for: a placeholder as it is, or a secret however it is escaped."""

import json
import re
from base64 import b64encode, urlsafe_b64encode
from functools import cache, cached_property

_RUN = re.compile(rb"[A-Za-z0-9]*")
_IN_WORDS = bytes(x for x in range(33, 256) if x not in b'",<>[]{}')
_ENDS_OF_EVENTS = (b"\n\n", b"\n\r\n", b"\r\r")
_OTHER_ESCAPES = {
    " ": ("+",),
    "/": (r"\/",),
    "&": ("&amp;",),
    "<": ("&lt;",),
    ">": ("&gt;",),
    '"': ("&quot;",),
    "'": ("&apos;", "&#039;"),
}
_CUT_ESCAPE = rb"[%\\&\xc0-\xff][%\\#\w\x80-\xbf]{0,19}\Z"
_ARMOUR = "-----BEGIN "  # of PEM and OpenPGP, and no secret
_LONG_TEXT = 24
_MIN_BASE64_BYTES = 12  # the encoded form of less could turn up by chance


class Text:
    """If `is_loose`, any character but a letter or digit may be escaped, each in its own way.

    Encoders agree on how to escape a character, but hardly any two on which ones to escape.
    """

    def __init__(self, plain: bytes, *, is_loose: bool = False) -> None:
        self._plain = plain
        self._is_loose = is_loose
        self.anchor = max(_RUN.findall(plain), key=len) if is_loose else plain
        """Each match holds it. `in` is faster than a pattern, and nearly always finds nothing."""

    @cached_property
    def pattern(self) -> re.Pattern[bytes]:
        if not self._is_loose:
            return re.compile(re.escape(self._plain))
        # Backslashes are all doubled or none is. A choice at each would take exponential time.
        ways = dict.fromkeys(
            b"".join(
                _any_of([x for x in spellings if x != unused]) for spellings in self._spellings
            )
            for unused in (b"\\", b"\\\\")
        )
        return re.compile(b"|".join(ways))

    def could_begin(self, data: bytes, start: int) -> int:
        """A place before which no match begins that the end of the data could have cut short.

        The sandbox sees what is held back, and may have chosen the data. Comparing the end with a
        secret would let it guess the secret byte by byte. So only a long text's first two
        characters are compared, and otherwise the whole last word waits.
        """
        plain, size = self._plain, len(data)
        if data.endswith(self._cleared_by):
            return size  # for a text of several lines, which a line break alone does not rule out
        at = max(start, size - self._longest + 1)
        at += len(data[at:].rstrip(_IN_WORDS + plain))
        if at < size and (len(plain) >= _LONG_TEXT or b"\n" in plain[1:-1]):
            found = self._lead.search(data, at)
            assert found
            return found.start()
        return at

    @cached_property
    def _spellings(self) -> list[tuple[bytes, ...]]:
        characters = self._plain.decode(errors="surrogateescape")
        return [_escapes(x) if self._is_loose else (_encode(x),) for x in characters]

    @cached_property
    def _longest(self) -> int:
        return sum(len(x[0]) for x in self._spellings) if self._is_loose else len(self._plain)

    @cached_property
    def _cleared_by(self) -> tuple[bytes, ...]:
        return tuple(x for x in _ENDS_OF_EVENTS if x not in self._plain and self._plain[0] not in x)

    @cached_property
    def _lead(self) -> re.Pattern[bytes]:
        """Its first characters, or as much of them as there is room for before the end."""
        length = len(_ARMOUR) if self._plain.startswith(_ARMOUR.encode()) else 2
        steps = (
            (*map(re.escape, x), *[_CUT_ESCAPE] * (len(x[0]) > 1), rb"\Z")
            for x in self._spellings[:length]
        )
        return re.compile(b"".join(b"(?:%b)" % b"|".join(x) for x in steps))


def echoes(secret: bytes, *, is_loose: bool = True) -> list[Text]:
    """A secret as a server could give it back: escaped, or at any place inside base64.

    Servers trim values. A form that began with a line break would also hold back every event.
    """
    forms: dict[bytes, None] = {}
    for text in (secret.lstrip() or secret, secret.strip() or secret):
        forms[text] = None
        for lead in range(3 if len(text) >= _MIN_BASE64_BYTES else 0):
            # Just the characters that its neighbours have no part in.
            own = slice((lead * 4 + 2) // 3, (lead + len(text)) * 4 // 3)
            forms |= {x(bytes(lead) + text)[own]: None for x in (b64encode, urlsafe_b64encode)}
    return [Text(x, is_loose=is_loose) for x in forms]


@cache
def _escapes(character: str) -> tuple[bytes, ...]:
    """The longest first: as a URL, a URL inside another, a form, JSON or HTML could hold it."""
    plain = _encode(character)
    if plain.isalnum():
        return (plain,)
    found = {json.dumps(character)[1:-1], f"&#{ord(character)};"}
    found.update(_OTHER_ESCAPES.get(character, ()))
    units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    for case in (str.upper, str.lower):
        found |= {"".join(sign + case(f"{x:02x}") for x in plain) for sign in ("%", "%25")}
        found |= {"".join(rf"\u{case(x)}" for x in units), f"&#x{case(f'{ord(character):x}')};"}
    return tuple(sorted({plain, *map(str.encode, found)}, key=lambda x: (-len(x), x)))


def _any_of(spellings: list[bytes]) -> bytes:
    choices = b"|".join(map(re.escape, spellings))
    return b"(?:%b)" % choices if spellings[1:] else choices


def _encode(character: str) -> bytes:
    return character.encode(errors="surrogateescape")
