"""Reading a reply, and the signs of who sent it."""

from __future__ import annotations

import hashlib
import http.client
import io
import re
import socket
from collections.abc import Callable
from typing import Any

from egressgate.parity.engine.model import Sighting

_MAX_REPLY = 32 * 1024
# Times, ids, host names and URLs: whatever one server's refusals differ in.
_VARIABLE = re.compile(r"\d|\w\.\w|^https?\b")
_INTERIM = re.compile(rb"\A(?:HTTP/1\.1 1\d\d[^\r]*\r\n(?:[^\r]+\r\n)*\r\n)+")


class _Received:
    """Bytes, in the shape that `http.client` reads from."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def makefile(self, *_: object) -> io.BytesIO:
        return io.BytesIO(self._data)


def read_reply(sock: socket.socket, time_left: Callable[[], float], names: list[str]) -> Sighting:
    """Read a head, and the body too if it is a 403's. Raises `OSError` if no head comes."""
    data = b""
    while len(data) < _MAX_REPLY and not _is_enough(data):
        try:
            sock.settimeout(time_left())
            more = sock.recv(_MAX_REPLY)
        except OSError:
            if not data:
                raise
            break
        if not more:
            if not data:
                raise ConnectionResetError
            break
        data += more
    reply, body, _ = _parse_reply(data)
    if reply is None:
        return Sighting("answered", "something answered, but not in HTTP")

    headers = reply.headers
    sighting = Sighting("reply", f"HTTP {reply.status}", http_status=reply.status)
    sighting.is_from_proxy = (
        "X-Deny-Reason" in headers
        or "X-Squid-Error" in headers
        or "error=http_request_denied" in str(headers.get("Proxy-Status", ""))
    )
    if reply.status == 403:
        text = body.decode("latin-1").lower()
        everything = " ".join([reply.reason, *map(str, headers.values()), text]).lower()
        sighting.names_host = any(name in everything for name in names)
        words = [x for x in re.findall(r"[\w.:%-]+", text) if not _VARIABLE.search(x)]
        shape = f"{words[:256]} {headers.get('Server')} {headers.get('Content-Type')}"
        sighting.fingerprint = hashlib.sha256(shape.encode(errors="replace")).hexdigest()[:12]
    return sighting


def _is_enough(data: bytes) -> bool:
    if not b"HTTP/".startswith(data[:5]):
        return True
    if b"\r\n\r\n" not in _INTERIM.sub(b"", data):
        return False
    reply, _, is_whole = _parse_reply(data)
    return reply is None or reply.status != 403 or is_whole


def _parse_reply(data: bytes) -> tuple[http.client.HTTPResponse | None, bytes, bool]:
    """The final reply, as much of its body as there is, and whether that is known to be all."""
    source: Any = _Received(_INTERIM.sub(b"", data))
    reply = http.client.HTTPResponse(source)
    try:
        reply.begin()
    except (http.client.HTTPException, ValueError):
        return None, b"", False
    is_framed = reply.chunked or reply.length is not None
    try:
        body = reply.read(_MAX_REPLY)
    except http.client.IncompleteRead as error:
        return reply, error.partial, False
    except (http.client.HTTPException, ValueError, OverflowError):  # a chunk's size is nonsense
        return reply, b"", True
    return reply, body, is_framed and not reply.length
