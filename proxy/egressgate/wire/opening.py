"""The first bytes that a client sends through a tunnel: which protocol, and for which name."""

import re
from typing import Literal

from egressgate.rules.host import Host
from egressgate.wire.hello import server_name

MAX_HELLO = 64 * 1024
HELLO_SECONDS = 30
ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"

type Protocol = Literal["tls", "http", "other"]

_HANDSHAKE, _CLIENT_HELLO = 22, 1  # RFC 8446, 5.1 and 4
_HTTP = re.compile(rb"(?!PRI )[A-Z_-]{3,16} [/*hH]")  # PRI opens HTTP/2, whose names we cannot see
_MAY_BECOME_HTTP = re.compile(rb"[A-Z_-]{0,16} ?")


class Opening:
    """Feed it until `protocol` is set. `data` is then everything that it was fed."""

    __slots__ = (
        "_handshake",
        "_may_be_anything",
        "_offset",
        "data",
        "detail",
        "protocol",
        "server_name",
    )

    def __init__(self, *, may_be_anything: bool = False) -> None:
        """If other protocols are welcome, a few capital letters do not make us wait for HTTP."""
        self._may_be_anything = may_be_anything
        self.data = bytearray()
        self.protocol: Protocol | None = None
        self.server_name: Host | None = None
        self.detail = "the client sent neither TLS nor HTTP/1"
        self._handshake = bytearray()
        self._offset = 0

    def feed(self, data: bytes) -> None:
        self.data += data
        if self.data[0] == _HANDSHAKE:
            try:
                self._read_records()
            except ValueError:
                self._give_up("the TLS hello or its server name is malformed")
            if self.protocol is None and len(self.data) >= MAX_HELLO:
                self._give_up(f"the TLS hello is larger than {MAX_HELLO >> 10} KiB")
        elif _HTTP.match(self.data):
            self.protocol = "http"
        elif self._may_be_anything or not _MAY_BECOME_HTTP.fullmatch(self.data):
            self.protocol = "other"

    def origin_spoke(self) -> None:
        self._give_up("the origin spoke first, which neither TLS nor HTTP does")

    def time_out(self) -> None:
        self._give_up(f"no TLS hello or request came within {HELLO_SECONDS} s")

    def cut_short(self) -> None:
        self._give_up("the connection closed before a whole TLS hello or request")

    def _give_up(self, detail: str) -> None:
        self.protocol, self.detail = "other", detail

    def _read_records(self) -> None:
        """A hello may be cut into any number of records. Each is visited once."""
        data, handshake = self.data, self._handshake
        while len(data) >= (start := self._offset + 5):
            end = start + (data[start - 2] << 8 | data[start - 1])
            if data[start - 5] != _HANDSHAKE or data[start - 4] != 3 or end == start:
                raise ValueError
            if end > len(data) or end > MAX_HELLO:
                return
            handshake += data[start:end]
            self._offset = end
            if handshake[0] != _CLIENT_HELLO:
                raise ValueError
            if len(handshake) >= 4 and len(handshake) >= (
                size := 4 + int.from_bytes(handshake[1:4])
            ):
                if len(handshake) > size:  # a second message, which a server might read instead
                    raise ValueError
                self.server_name = server_name(bytes(handshake[4:]))
                self.protocol = "tls"
                return
