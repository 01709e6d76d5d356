"""Another proxy, which all traffic has to go through."""

import re
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes

from egressgate.rules.host import Host, InvalidHost, parse_authority

_URL = re.compile(r"(?:http://)?(?:(?!\w+://)(.*)@)?([^@/]*)/?", re.IGNORECASE)


@dataclass(frozen=True)
class Upstream:
    host: Host
    port: int
    login: bytes = field(default=b"", repr=False)
    """The user and password, in base64."""

    @property
    def field(self) -> bytes:
        return b"\r\nProxy-Authorization: Basic " + self.login if self.login else b""


def parse_upstream(text: str) -> Upstream:
    """The error does not quote the text, which may hold a password."""
    match = _URL.fullmatch(text.strip())  # a mounted secret often ends with a line break
    try:
        host, port = parse_authority(match[2] if match else "")
    except InvalidHost:
        raise ValueError("write http://HOST:PORT or http://USER:PASSWORD@HOST:PORT") from None
    user, _, password = ((match and match[1]) or "").partition(":")
    login = b64encode(unquote_to_bytes(f"{user}:{password}")) if user or password else b""
    return Upstream(host, port or 80, login)
