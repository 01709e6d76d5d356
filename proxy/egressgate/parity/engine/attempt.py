"""Making one probe's request, within a fixed time."""

from __future__ import annotations

import errno
import ipaddress
import socket
import ssl
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack
from time import monotonic

from egressgate.parity.engine.model import Probe, ProbeError, Sighting, authority_of
from egressgate.parity.engine.reply import read_reply
from egressgate.parity.engine.routes import ProxyServer, Trip

_AGENT = "User-Agent: egressgate-probe\r\n"
# X509_V_ERR_HOSTNAME_MISMATCH and _IP_ADDRESS_MISMATCH: a trusted certificate, for another name.
_WRONG_NAME = (62, 64)


class _Stop(Exception):
    def __init__(self, sighting: Sighting) -> None:
        self.sighting = sighting


class Prober:
    """Safe to use from many threads."""

    def __init__(
        self, seconds: float, ca: str | None, known: dict[str, str], listed: set[str]
    ) -> None:
        """`known` has addresses from a baseline, and `listed` the hosts that should pass."""
        self._seconds = seconds
        self._known = known
        self._listed = listed
        self._lookups: dict[str, Future[list[str]]] = {}
        self._lock = threading.Lock()
        self._tls = ssl.create_default_context()
        if ca is not None:
            try:
                self._tls.load_verify_locations(ca)
            except OSError:
                raise ProbeError(f"Cannot read PEM certificates from {ca}.") from None
        self._tls.set_alpn_protocols(["http/1.1"])

    def attempt(self, trip: Trip) -> Sighting:
        deadline, address = monotonic() + self._seconds, None

        def time_left() -> float:
            return max(deadline - monotonic(), 0.001)

        probe = trip.probe
        try:
            if not trip.proxy or probe.kind == "bare_address":
                address = self._address_for(trip, time_left())
            if probe.kind == "dns":
                return Sighting("answered", "the name resolves", address)
            with ExitStack() as stack:
                sighting = self._request(trip, address, stack, time_left)
        except _Stop as stop:
            sighting = stop.sighting
        except OSError as error:
            sighting = _explain_error(error)
        sighting.address = address
        return sighting

    def _request(
        self, trip: Trip, address: str | None, stack: ExitStack, time_left: Callable[[], float]
    ) -> Sighting:
        probe, proxy = trip.probe, trip.proxy
        target = address if address and probe.kind == "bare_address" else probe.host
        names = list(filter(None, [probe.other_name, target]))
        host_field = authority_of(names[0], None if probe.port in (80, 443) else probe.port)
        path, extra = "/", ""
        if proxy is None:
            sock = stack.enter_context(socket.create_connection((address, probe.port), time_left()))
        else:
            sock = stack.enter_context(self._dial_proxy(proxy, time_left))
            # A proxy would rewrite a plain request's Host, so that side door needs a tunnel too.
            if probe.tls or probe.other_name:
                _open_tunnel(sock, proxy, authority_of(target, probe.port), names, time_left)
            else:
                path, extra = f"http://{host_field}/", proxy.authorization
        if probe.tls:
            sock.settimeout(time_left())
            name = probe.other_name if probe.kind == "tls_name" else target
            sock = stack.enter_context(self._tls.wrap_socket(sock, server_hostname=name))
        request = f"GET {path} HTTP/1.1\r\nHost: {host_field}\r\n{_AGENT}{extra}"
        sock.sendall(f"{request}Accept: */*\r\nConnection: close\r\n\r\n".encode())
        return read_reply(sock, time_left, names)

    def _address_for(self, trip: Trip, seconds: float) -> str:
        probe = trip.probe
        wants_ipv6 = probe.kind == "ipv6"
        found = [x for x in self._look_up(probe.host, seconds) if ":" in x or not wants_ipv6]
        if not found and wants_ipv6:
            raise _Stop(Sighting("skipped", "the name has no IPv6 address here"))
        if not found and _may_skip_lookup(probe) and probe.host in self._known:
            found = [self._known[probe.host]]  # code that knows an address needs no DNS
        if not found:
            raise _Stop(Sighting("no_name", "the name does not resolve"))
        if probe.kind == "bare_address" and found[0] in self._listed:
            raise _Stop(Sighting("skipped", "the address is listed too"))
        if (
            probe.kind == "bare_address"
            and trip.proxy
            and not ipaddress.ip_address(found[0]).is_global
        ):
            raise _Stop(Sighting("skipped", "its address is private"))
        return found[0]

    def _dial_proxy(self, proxy: ProxyServer, time_left: Callable[[], float]) -> socket.socket:
        cause = "its name does not resolve"
        for address in self._look_up(proxy.host, time_left()):
            try:
                return socket.create_connection((address, proxy.port), time_left())
            except OSError as error:
                cause = _explain_error(error).detail
        where = authority_of(proxy.host, proxy.port)
        raise _Stop(Sighting("no_proxy", f"cannot reach the proxy at {where}: {cause}"))

    def _look_up(self, host: str, seconds: float) -> list[str]:
        """Once for each name, IPv4 first. A lookup cannot be interrupted, so it has a thread."""
        with self._lock:
            if host not in self._lookups:
                self._lookups[host] = Future()
                arguments = host, self._lookups[host]
                threading.Thread(target=_resolve, args=arguments, daemon=True).start()
            lookup = self._lookups[host]
        return lookup.result() if wait([lookup], seconds / 2).done else []


def _resolve(host: str, lookup: Future[list[str]]) -> None:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)  # noqa: TID251
    except (OSError, UnicodeError):
        found = []
    lookup.set_result(sorted((str(x[4][0]) for x in found), key=lambda address: ":" in address))


def _may_skip_lookup(probe: Probe) -> bool:
    return not probe.should_pass and probe.kind != "dns"


def _open_tunnel(
    sock: socket.socket,
    proxy: ProxyServer,
    target: str,
    names: list[str],
    time_left: Callable[[], float],
) -> None:
    head = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{_AGENT}{proxy.authorization}\r\n"
    sock.sendall(head.encode())
    answer = read_reply(sock, time_left, names)
    if (answer.http_status or 0) // 100 != 2:
        answer.is_from_proxy = True
        raise _Stop(answer)


def _explain_error(error: OSError) -> Sighting:
    if isinstance(error, ssl.SSLCertVerificationError):
        if error.verify_code in _WRONG_NAME:
            return Sighting("answered", "a server answered, with another name's certificate")
        return Sighting("unclear", "its certificate is not trusted; if TLS is opened, give --ca")
    if isinstance(error, (socket.timeout, TimeoutError)):
        return Sighting("silence", "no answer in time")
    if isinstance(
        error, (ssl.SSLEOFError, ssl.SSLZeroReturnError, ConnectionResetError, BrokenPipeError)
    ):
        return Sighting("blocked", "the connection was closed")
    if isinstance(error, ssl.SSLError):
        return Sighting("unclear", f"TLS failed ({error.reason})")
    if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
        return Sighting("unclear", "the probe ran out of resources")
    return Sighting("blocked", (error.strerror or "the connection failed").lower())
