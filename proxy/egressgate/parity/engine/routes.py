"""The ways out of a sandbox, and which probes take each."""

from __future__ import annotations

import base64
import os
import urllib.request
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes, urlsplit

from egressgate.parity.engine.model import Plan, Probe, ProbeError, Route

_ONLY_DIRECT = ("dns", "ipv6")


@dataclass(frozen=True)
class ProxyServer:
    host: str
    port: int
    authorization: str = field(default="", repr=False)
    """A whole header line, or nothing."""


@dataclass(frozen=True)
class Trip:
    probe: Probe
    proxy: ProxyServer | None
    is_bypass: bool = False

    @property
    def route(self) -> Route:
        return "proxy" if self.proxy else "direct"


def parse_proxy(url: str, source: str) -> ProxyServer:
    """The URL may hold a password, so no message repeats it."""
    problem = ProbeError(f"{source} must be a proxy's URL, such as http://127.0.0.1:3128.")
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        port = parts.port or 80
    except ValueError:
        raise problem from None
    if parts.scheme != "http" or not parts.hostname:
        raise problem
    if "@" in parts.path + parts.query + parts.fragment:  # the "host" is part of the credentials
        raise ProbeError(f"In {source}, percent-encode each / ? and # of the user and password.")
    if parts.username is None:
        return ProxyServer(parts.hostname, port)
    credentials = os.fsencode(f"{parts.username}:{parts.password or ''}")
    secret = base64.b64encode(unquote_to_bytes(credentials))
    return ProxyServer(parts.hostname, port, f"Proxy-Authorization: Basic {secret.decode()}\r\n")


def plan_trips(plan: Plan, only_proxy: str | None) -> list[Trip]:
    """A host has to be open on the way that clients would take, and closed on every way."""
    if only_proxy is not None:
        proxy = parse_proxy(only_proxy, "--proxy")
        return [Trip(probe, proxy) for probe in plan.probes if probe.kind not in _ONLY_DIRECT]

    variables = urllib.request.getproxies_environment()
    proxies = {
        is_tls: parse_proxy(variables[name], f"{name}_proxy")
        for is_tls, scheme in ((False, "http"), (True, "https"))
        if (name := scheme if scheme in variables else "all") in variables
    }
    trips = []
    for probe in plan.probes:
        is_exempt = urllib.request.proxy_bypass_environment(probe.host)  # type: ignore[attr-defined]
        usual = None if is_exempt else proxies.get(probe.tls)
        if usual and probe.kind not in _ONLY_DIRECT:
            trips.append(Trip(probe, usual))
        if not (usual and probe.should_pass):
            trips.append(Trip(probe, None, is_bypass=usual is not None))
    return trips
