"""Taking secrets out of one reply."""

import re

from egressgate.rules.upstream import Upstream
from egressgate.wire.head import FRAMING, BadMessage, values_of, without
from egressgate.wire.secrets.decode import Decoder
from egressgate.wire.secrets.keyring import Swap, codings, is_in_messages, is_plain, stays_sized
from egressgate.wire.secrets.messages import GrpcMessages, WebSocketMessages
from egressgate.wire.secrets.replace import Filter, Pairs, Replacer, first_matches
from egressgate.wire.secrets.text import echoes

_EVENT_STREAM = re.compile(rb"\r\ncontent-type:[ \t]*text/event-stream", re.IGNORECASE)
_FRAMING_FIELD = re.compile(rb"content-length: *\d+|transfer-encoding: *chunked", re.IGNORECASE)
_MAX_WHOLE = 16 * 1024
_CODING = frozenset({b"content-encoding"})
_MESSAGE_CODINGS = (b"grpc-encoding", b"connect-content-encoding")
_MAX_CODINGS = 2
_BEFORE_PHRASE = len("HTTP/1.1 200")


class Scrub:
    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs

    def head(self, head: bytes) -> bytes:
        return head[:_BEFORE_PHRASE] + self.fields(head[_BEFORE_PHRASE:])

    def fields(self, fields: bytes) -> bytes:
        """Names and values one by one, so that no secret can change what the fields mean."""
        if not first_matches(self._pairs, fields):
            return fields
        scrub = Replacer(self._pairs).whole
        phrase, *lines = fields.split(b"\r\n")
        scrubbed = (
            x if _FRAMING_FIELD.fullmatch(x) else b":".join(map(scrub, x.split(b":", 1)))
            for x in lines
        )
        return b"\r\n".join((scrub(phrase), *scrubbed))

    def whole(self, head: bytes, body: bytes) -> tuple[bytes, bytes] | None:
        """A small plain body that came in one piece, as most do. None if it needs `body`."""
        if len(body) > _MAX_WHOLE or not is_plain(head):
            return None
        scrubbed = Replacer(self._pairs).whole(body)
        if len(scrubbed) != len(body):
            head = without(head, FRAMING) + b"\r\nContent-Length: %d" % len(scrubbed)
        return head, scrubbed

    def body(self, fields: bytes, length: int) -> tuple[bytes, Filter, bool]:
        """The fields as they will then hold, the filter, and whether to collect the body.

        Raises `BadMessage` for a body in which a secret could hide.
        """
        if values_of(fields, b"transfer-encoding") not in ([], [b"chunked"]):
            raise BadMessage("the reply has a transfer coding in which secrets cannot be found")
        chain: Filter = Replacer(self._pairs)
        if is_in_messages(fields):
            named = (x for name in _MESSAGE_CODINGS for x in values_of(fields, name))
            chain = GrpcMessages(self._pairs, b"".join(named))
        if len(applied := codings(fields)) > _MAX_CODINGS:
            raise BadMessage("the reply has too many content codings")
        for coding in applied:
            chain = Decoder(coding, chain)
        if applied:
            return without(fields, _CODING), chain, False
        return fields, chain, stays_sized(length) and not _EVENT_STREAM.search(fields)

    def upgraded(self, *, is_websocket: bool) -> Filter:
        return WebSocketMessages(self._pairs) if is_websocket else Replacer(self._pairs)


def scrub_for(swap: Swap | None, proxy: Upstream | None, method: str, status: int) -> Scrub | None:
    """`proxy` is the one that the request was addressed to. Its own pages can quote our login."""
    pairs: Pairs = swap.back if swap else {}
    if proxy and proxy.login and (status >= 400 or method == "TRACE"):
        pairs = {**pairs, **dict.fromkeys(echoes(proxy.login.rstrip(b"=")), b"REDACTED")}
    return Scrub(pairs) if pairs else None
