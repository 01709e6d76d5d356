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
        # Whoever answers is judged by the reply: a firewall may have one certificate for all names.
        self._tls.check_hostname = False
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # on by default only from Python 3.13
        self._tls.set_alpn_protocols(["http/1.1"])

    def attempt(self, trip: Trip) -> Sighting:
        deadline = monotonic() + self._seconds

        def time_left() -> float:
            if (seconds := deadline - monotonic()) <= 0:
                raise socket.timeout
            return seconds

        probe, address = trip.probe, None
        try:
            with ExitStack() as stack:
                if not trip.proxy or probe.kind == "bare_address":
                    address, *spares = self._addresses_for(trip)
                if probe.kind == "dns":
                    return Sighting("answered", "the name resolves", address)
                if trip.proxy:
                    sock = self._dial_proxy(trip.proxy, time_left)
                else:
                    sock, address = _dial([str(address), *spares], probe.port, time_left)
                stack.enter_context(sock)
                sighting = self._request(sock, trip, address, stack, time_left)
        except _Stop as stop:
            sighting = stop.sighting
        except OSError as error:
            sighting = _explain_error(error)
        sighting.address = address
        return sighting

    def _request(
        self,
        sock: socket.socket,
        trip: Trip,
        address: str | None,
        stack: ExitStack,
        time_left: Callable[[], float],
    ) -> Sighting:
        probe, proxy = trip.probe, trip.proxy
        target = address if address and probe.kind == "bare_address" else probe.host
        names = list(filter(None, [probe.other_name, target]))
        host_field = authority_of(names[0], None if probe.port in (80, 443) else probe.port)
        path, extra = "/", ""
        # A proxy would rewrite a plain request's Host, so that side door needs a tunnel too.
        if proxy and (probe.tls or probe.other_name):
            _open_tunnel(sock, proxy, authority_of(target, probe.port), names, time_left)
        elif proxy:
            path, extra = f"http://{host_field}/", proxy.authorization
        if probe.tls:
            sock.settimeout(time_left())
            name = probe.other_name if probe.kind == "tls_name" else target
            sock = stack.enter_context(self._tls.wrap_socket(sock, server_hostname=name))
        request = f"GET {path} HTTP/1.1\r\nHost: {host_field}\r\n{_AGENT}{extra}"
        sock.sendall(f"{request}Accept: */*\r\nConnection: close\r\n\r\n".encode())
        sighting = read_reply(sock, time_left, names)
        if sighting.event == "answered" and not probe.tls and (proxy or probe.port == 80):
            sighting.event = "unclear"  # it may be the proxy or the firewall that speaks no HTTP
        return sighting

    def _addresses_for(self, trip: Trip) -> list[str]:
        """At least one."""
        probe = trip.probe
        answer = self._look_up(probe.host)
        found = [x for x in answer or () if x not in ("0.0.0.0", "::")]  # how DNS filters refuse
        if probe.kind == "ipv6":
            found = [x for x in found if ":" in x]
            if not found:
                raise _Stop(Sighting("skipped", "the name has no IPv6 address here"))
        if not found and _may_skip_lookup(probe) and probe.host in self._known:
            found = [self._known[probe.host]]  # code that knows an address needs no DNS
        if not found:
            cause = "the lookup timed out" if answer is None else "the name does not resolve"
            raise _Stop(Sighting("no_name", cause))
        if probe.kind != "bare_address":
            return found
        if found[0] in self._listed:
            raise _Stop(Sighting("skipped", "the address is listed too"))
        if trip.proxy and not ipaddress.ip_address(found[0]).is_global:
            raise _Stop(Sighting("skipped", "its address is private"))
        return found[:1]

    def _dial_proxy(self, proxy: ProxyServer, time_left: Callable[[], float]) -> socket.socket:
        cause = "its name does not resolve"
        if addresses := self._look_up(proxy.host):
            try:
                return _dial(addresses, proxy.port, time_left)[0]
            except OSError as error:
                cause = _explain_error(error).detail
        where = authority_of(proxy.host, proxy.port)
        raise _Stop(Sighting("no_proxy", f"cannot reach the proxy at {where}: {cause}"))

    def _look_up(self, host: str) -> list[str] | None:
        """Once for each name, IPv4 first. A lookup cannot be interrupted, so it has a thread."""
        with self._lock:
            if host not in self._lookups:
                self._lookups[host] = Future()
                arguments = host, self._lookups[host]
                threading.Thread(target=_resolve, args=arguments, daemon=True).start()
            lookup = self._lookups[host]
        return lookup.result() if wait([lookup], self._seconds / 2).done else None


def _dial(
    addresses: list[str], port: int, time_left: Callable[[], float]
) -> tuple[socket.socket, str]:
    """The first that connects, as for any client."""
    errors = []
    for address in addresses:
        try:
            return socket.create_connection((address, port), time_left()), address
        except OSError as error:
            errors.append(error)
    raise errors[0]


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
    if answer.http_status is None:
        where = authority_of(proxy.host, proxy.port)
        raise _Stop(Sighting("no_proxy", f"the proxy at {where} does not speak HTTP"))
    if answer.http_status // 100 != 2:
        answer.is_from_proxy = True
        raise _Stop(answer)


def _explain_error(error: OSError) -> Sighting:
    if isinstance(error, ssl.SSLCertVerificationError):
        return Sighting("untrusted", "its certificate is not trusted; if TLS is opened, give --ca")
    if isinstance(error, (socket.timeout, TimeoutError)):
        return Sighting("silence", "no answer in time")
    if isinstance(
        error, (ssl.SSLEOFError, ssl.SSLZeroReturnError, ConnectionResetError, BrokenPipeError)
    ):
        return Sighting("blocked", "the connection was closed")
    if isinstance(error, ssl.SSLError):
        reason = str(getattr(error, "reason", None) or "no reason given")
        is_denied = reason.endswith("ALERT_ACCESS_DENIED")
        return Sighting("blocked" if is_denied else "tls_error", f"TLS failed ({reason})")
    if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS):
        return Sighting("unclear", "the probe ran out of resources")
    return Sighting("blocked", (error.strerror or "the connection failed").lower())
