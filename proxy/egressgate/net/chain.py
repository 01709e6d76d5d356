"""Dialling through another proxy (RFC 9110, 9.3.6). Nothing here can reach an origin directly."""

import asyncio
import errno
import re
import socket

from egressgate.net.dial import DIAL_SECONDS, Cancellable, Connected, Dialer, Failed
from egressgate.net.poller import READ, Poller
from egressgate.net.sockets import Socket
from egressgate.rules.host import Host, format_authority
from egressgate.rules.upstream import Upstream
from egressgate.wire.head import MAX_HEAD

_STATUS = re.compile(rb"HTTP/1\.[01] ([0-9]{3})")
_ERRORS = {b"407": "upstream_proxy_login_failed", b"403": "upstream_proxy_refused"}


class ChainedDialer(Dialer):
    """The addresses that it is given are the other proxy's."""

    def __init__(self, poller: Poller, upstream: Upstream) -> None:
        super().__init__(poller)
        self.upstream: Upstream = upstream

    def dial(
        self,
        addresses: tuple[str, ...],
        port: int,
        connected: Connected,
        failed: Failed,
        through_to: Host | None,
    ) -> Cancellable:
        def not_connected(_: int | str) -> None:
            failed("upstream_proxy_unreachable")

        if through_to is None:
            return super().dial(addresses, self.upstream.port, connected, not_connected, None)
        target = format_authority(through_to, port).encode()
        request = b"CONNECT %b HTTP/1.1\r\nHost: %b%b\r\n\r\n" % (
            target,
            target,
            self.upstream.field,
        )
        connect = _Connect(self.poller, request, connected, failed)
        connect.step = super().dial(
            addresses, self.upstream.port, connect.send, not_connected, None
        )
        return connect


class _Connect:
    step: Cancellable
    """The dial, and then the timer."""

    def __init__(
        self, poller: Poller, request: bytes, connected: Connected, failed: Failed
    ) -> None:
        self._poller = poller
        self._request = request
        self._connected = connected
        self._failed = failed
        self._sock: Socket | None = None
        self._head = b""

    def send(self, sock: Socket, address: str) -> None:
        self._sock, self._address = sock, address
        # The other proxy has a lookup and a dial of its own to make.
        loop = asyncio.get_running_loop()
        self.step = loop.call_later(2 * DIAL_SECONDS, self._fail, errno.ETIMEDOUT)
        self._poller.watch(sock.fileno(), READ, self._read)
        try:
            sock.sendall(self._request)  # a new socket's buffer takes all of it
        except OSError:
            self._fail("upstream_proxy_unreachable")

    def cancel(self) -> None:
        self.step.cancel()
        if sock := self._sock:
            self._sock = None
            self._poller.forget(sock.fileno())
            sock.close()

    def _read(self, _: int) -> None:
        """Take nothing past the head: an origin that speaks first may be right behind it."""
        if (sock := self._sock) is None:
            return
        try:
            seen = sock.recv(MAX_HEAD, socket.MSG_PEEK)
            end = (self._head + seen).find(b"\r\n\r\n")
            self._head += sock.recv(len(seen) if end < 0 else end + 4 - len(self._head))
        except BlockingIOError:
            return
        except OSError:
            seen, end = b"", -1
        if end >= 0:
            self._answered(sock)
        elif not seen or len(self._head) > MAX_HEAD:
            self._fail("upstream_proxy_failed")

    def _answered(self, sock: Socket) -> None:
        status = line[1] if (line := _STATUS.match(self._head)) else b""
        if status.startswith(b"2"):
            self._sock = None
            self.cancel()
            self._connected(sock, self._address)
        else:
            self._fail(_ERRORS.get(status, "upstream_proxy_failed"))

    def _fail(self, cause: int | str) -> None:
        self.cancel()
        self._failed(cause)
