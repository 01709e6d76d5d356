"""The credentials for one host, and what they do to one request.

Fields are passed as in `wire.head`: one block, with each field led by CRLF.
"""

import binascii
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable

from egressgate.rules.vault import PLACEHOLDER_PREFIX, Credential
from egressgate.wire.head import MAX_HEAD, values_of, without
from egressgate.wire.secrets.replace import Filter, Pairs, Replacer
from egressgate.wire.secrets.text import Text, echoes

MAX_SIZED = 256 * 1024
"""A body of up to this length is collected, so that it can go on with a Content-Length."""

_MAX_SWAPPED_HEAD = 2 * MAX_HEAD
_PREFIX = PLACEHOLDER_PREFIX.encode()
_BASIC = re.compile(rb"(\r\nauthorization:[ \t]*basic +)([A-Za-z0-9+/]+=*)", re.IGNORECASE)
_IN_MESSAGES = re.compile(
    rb"\r\ncontent-type:[ \t]*application/(?:grpc|grpc-web|connect)(?![-\w])", re.IGNORECASE
)
_OFFERS_OF_CODINGS = frozenset(
    {
        *(b"accept-encoding", b"grpc-accept-encoding", b"connect-accept-encoding"),
        b"sec-websocket-extensions",
    }
)
_MAX_REMEMBERED, _MAX_REMEMBERED_BYTES = 8, 2048
_MAX_LOOSE_LOGIN = 128  # the sandbox chooses it, and a loose pattern is slow to compile


class Keyring:
    def __init__(self, credentials: Iterable[Credential], placeholder_key: bytes) -> None:
        named = {x.placeholder(placeholder_key).encode(): x for x in credentials}
        held = {Text(key): x for key, x in named.items()}
        self.names = {key: x.name for key, x in named.items()}
        self.for_basic = {key: x.secret for key, x in held.items() if x.in_header}
        self.for_header = {key: x for key, x in self.for_basic.items() if held[key].fits_a_header}
        self.for_body = {key: x.secret for key, x in held.items() if x.in_body}
        self.back: Pairs = {form: key for key, x in named.items() for form in echoes(x.secret)}
        self.swapped: dict[bytes, tuple[bytes, tuple[str, ...], Pairs]] = {}
        """The latest fields, which a client mostly repeats, with what a `Swap` made of them."""


class Swap:
    """One request's use of a keyring."""

    def __init__(self, keyring: Keyring, *, is_https: bool) -> None:
        self._keyring = keyring
        self._is_https = is_https
        self._used: dict[str, None] = {}
        self.back = keyring.back
        """What to take out of the reply, and what to put in its place."""

    @property
    def used(self) -> tuple[str, ...] | None:
        return tuple(self._used) or None

    def request_fields(self, fields: bytes) -> bytes:
        """Swap in the values, and ask for a reply that is not compressed."""
        if not self._is_https:
            return _without_offers(fields)
        remembered = self._keyring.swapped
        if known := remembered.get(fields):
            swapped, used, self.back = known
            self._used.update(dict.fromkeys(used))
            return swapped
        swapped = self._swap_fields(_without_offers(fields))
        if max(len(fields), len(swapped)) <= _MAX_REMEMBERED_BYTES:
            if len(remembered) >= _MAX_REMEMBERED:
                remembered.clear()
            remembered[fields] = swapped, tuple(self._used), self.back
        return swapped

    def _swap_fields(self, fields: bytes) -> bytes:
        swapped = fields
        if _PREFIX in fields:
            swap = Replacer(self._keyring.for_header, self._note).whole
            parts = (line.partition(b":") for line in fields.split(b"\r\n"))
            swapped = b"\r\n".join(  # a placeholder can pass for a label, and Host was checked
                name + colon + (swap(x) if _PREFIX in x and name.lower() != b"host" else x)
                for name, colon, x in parts
            )
        swapped = _BASIC.sub(self._swap_basic, swapped, count=1)
        if len(swapped) > _MAX_SWAPPED_HEAD:  # no origin takes that, and it would be held in memory
            self._used.clear()
            self.back = self._keyring.back
            return fields
        return swapped

    def request_body(self, fields: bytes) -> Filter | None:
        """None if the body goes as it is. A change of length would corrupt gRPC or a coding."""
        pairs = self._keyring.for_body
        if self._is_https and pairs and is_plain(fields):
            return Replacer(pairs, self._note)
        return None

    def _swap_basic(self, field: re.Match[bytes]) -> bytes:
        try:
            login = b64decode(field[2])
        except binascii.Error:
            return field[0]
        swapped = Replacer(self._keyring.for_basic, self._note).whole(login)
        if swapped == login:
            return field[0]
        encoded = b64encode(swapped)
        forms = echoes(encoded, is_loose=len(encoded) <= _MAX_LOOSE_LOGIN)
        self.back = {**self.back, **dict.fromkeys(forms, field[2])}
        return field[1] + encoded

    def _note(self, placeholder: bytes) -> None:
        self._used[self._keyring.names[placeholder]] = None


def _without_offers(fields: bytes) -> bytes:
    return without(fields, _OFFERS_OF_CODINGS) + b"\r\nAccept-Encoding: identity"


def stays_sized(length: int) -> bool:
    return 0 <= length <= MAX_SIZED


def is_plain(fields: bytes) -> bool:
    """Whether texts in the body can be found, and replaced by longer or shorter ones."""
    return not (is_in_messages(fields) or codings(fields))


def is_in_messages(fields: bytes) -> bool:
    """Whether the body is gRPC's messages, as it also is in gRPC-Web and in Connect's streams."""
    return _IN_MESSAGES.search(fields) is not None


def codings(fields: bytes) -> list[bytes]:
    return [x for x in values_of(fields, b"content-encoding") if x != b"identity"]
