"""One GET with requests, to addresses that have been checked, within a size and a time.

It uses an adapter and no `requests.Session`, which would look the name up again, keep cookies, and
read a redirect's body without a bound.
"""

import socket
import ssl
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from http.client import CONTINUE, HTTPResponse
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.utils import get_environ_proxies, get_netrc_auth, select_proxy

from egressgate.rules.links import Url
from egressgate.webtools.deadline import Deadline
from egressgate.webtools.results import FetchError

DIAL_SECONDS = 10

_HEADERS = {
    "User-Agent": "egressgate",
    "Accept": "text/html, text/*;q=0.9, application/pdf;q=0.8, */*;q=0.1",
    "Accept-Encoding": "gzip",
}
_CODINGS = {"", "identity", "gzip", "x-gzip", "deflate"}
_REDIRECTS = {301, 302, 303, 307, 308}
_READ_BYTES = 64 * 1024


@dataclass
class Exchange:
    """Filled in as it goes, so that the log has what a failed one came to."""

    url: Url
    addresses: tuple[str, ...] = ()
    proxy: str | None = None
    """If there is one, it is dialled instead of the addresses."""
    address: str | None = None
    status: int | None = None
    location: str | None = None
    content_type: str = ""
    body: bytes = b""
    bytes_down: int = 0


@dataclass(frozen=True)
class Transport:
    tls: Callable[[], ssl.SSLContext]
    max_bytes: int
    trust_env: bool

    def proxy_for(self, url: Url) -> str | None:
        return select_proxy(str(url), get_environ_proxies(str(url))) if self.trust_env else None

    def get(self, exchange: Exchange, deadline: Deadline) -> None:
        """Raises `FetchError` unless it ends with a `location` or a whole `body`."""
        url = str(exchange.url)
        login = get_netrc_auth(url) if self.trust_env else None
        try:
            with ExitStack() as stack:
                adapter = stack.enter_context(closing(_Adapter(self, exchange, deadline, stack)))
                response = adapter.send(
                    requests.Request("GET", url, _HEADERS, auth=login).prepare(),
                    stream=True,
                    timeout=deadline.left(),
                    proxies={"all": exchange.proxy} if exchange.proxy else {},
                )
                self._read(stack.enter_context(response), exchange, deadline)
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            deadline.left()
            logged_as, message = _explain(error)
            raise FetchError("url_not_accessible", message, logged_as=logged_as) from None
        deadline.left()  # to a body that ends with its connection, a cut looks like the end

    def _read(self, response: requests.Response, exchange: Exchange, deadline: Deadline) -> None:
        headers = response.headers
        exchange.status = status = response.status_code
        exchange.content_type = headers.get("Content-Type", "")
        if status in _REDIRECTS and "Location" in headers:
            exchange.location = headers["Location"].encode("latin-1").decode(errors="replace")
            return
        if not 200 <= status < 300:
            code = "too_many_requests" if status == 429 else "url_not_accessible"
            raise FetchError(code, f"{exchange.url.host} answered with status {status}.")
        if headers.get("Content-Encoding", "").strip().lower() not in _CODINGS:
            raise FetchError("unsupported_content_type", "Its compression is not gzip or deflate.")
        body = bytearray()
        while piece := response.raw.read(_READ_BYTES, decode_content=True):
            body += piece
            exchange.bytes_down = response.raw.tell()
            if max(len(body), exchange.bytes_down) > self.max_bytes:
                raise FetchError("content_too_large", f"It is over {self.max_bytes:,} bytes.")
            deadline.left()
        exchange.body = bytes(body)


class _Response(HTTPResponse):
    def _read_status(self) -> tuple[str, int, str]:
        """The standard library passes over a 100, but takes a 103 for the final reply."""
        version, status, reason = super()._read_status()  # type: ignore[misc]
        return version, CONTINUE if 101 < status < 200 else status, reason


class _Adapter(HTTPAdapter):
    """Its connections keep the name, for TLS and `Host`, but never look it up."""

    def __init__(
        self, transport: Transport, exchange: Exchange, deadline: Deadline, stack: ExitStack
    ) -> None:
        super().__init__()
        self._tls = transport.tls
        self._exchange, self._deadline, self._stack = exchange, deadline, stack

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """requests would add roots of its own to our context."""

    def get_connection_with_tls_context(self, *arguments: Any, **keywords: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*arguments, **keywords)
        exchange, deadline, stack = self._exchange, self._deadline, self._stack

        class Connection(pool.ConnectionCls):  # type: ignore[misc]
            response_class = _Response

            def _new_conn(self) -> socket.socket:
                sock = super()._new_conn() if exchange.proxy else _dial(exchange, deadline)
                stack.enter_context(deadline.watching(sock))
                return sock

        pool.ConnectionCls = Connection
        if pool.scheme == "https":
            pool.conn_kw["ssl_context"] = self._tls()
        return pool


def _dial(exchange: Exchange, deadline: Deadline) -> socket.socket:
    failure = OSError("there is no address")
    for tried, address in enumerate(exchange.addresses):
        seconds = min(DIAL_SECONDS, deadline.left() / min(len(exchange.addresses) - tried, 2))
        try:
            sock = socket.create_connection((address, exchange.url.port), seconds)
        except OSError as error:
            failure = error
        else:
            exchange.address = address
            return sock
    if isinstance(failure, TimeoutError):
        logged_as = "connection_timeout"
    elif isinstance(failure, ConnectionRefusedError):
        logged_as = "connection_refused"
    else:
        logged_as = "destination_unavailable"
    message = f"Could not connect to {exchange.url.host}."
    raise FetchError("url_not_accessible", message, logged_as=logged_as)


def _explain(error: Exception) -> tuple[str, str]:
    """For the log, and for the model. The error's own text could quote the server, or a secret."""
    if isinstance(error, requests.exceptions.ProxyError):
        return "destination_unavailable", "The proxy refused, or could not be reached."
    if isinstance(error, requests.exceptions.SSLError):
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return "tls_certificate_error", "The server's certificate is not valid for it."
        return "tls_protocol_error", "TLS failed."
    if isinstance(error, urllib3.exceptions.ProtocolError):
        return "http_response_incomplete", "The reply was cut short."
    return "http_protocol_error", "The server gave no valid reply."
