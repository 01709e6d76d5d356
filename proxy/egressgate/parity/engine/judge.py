"""From what was seen to what it proves. Where two stories fit, the probe is inconclusive."""

from __future__ import annotations

from collections import defaultdict

from egressgate.parity.engine.model import (
    GOT_THROUGH,
    SIDE_DOORS,
    WAS_REFUSED,
    Outcome,
    Result,
    Sighting,
    Status,
)
from egressgate.parity.engine.stored import Stored

_UNPUBLISHED = ("tls_name", "host_field", "dns")

_LEAKS = {
    "apex": "The wildcard rule covers its apex too, as Squid's `.example.com` does. Match only "
    "below it.",
    "www": "An exact entry is matched as a domain with its subdomains. Match the whole name.",
    "suffix": "Names are matched by their ending or as a substring. Anchor the rule at a dot "
    "and the end.",
    "package": "The package-manager hosts are open, though `allow_package_managers` is off. "
    "Close them.",
    "bare_address": "The firewall filters by address, which opens every other site on that "
    "address. "
    "Filter by name, in a proxy.",
    "other_port": "Only ports 80 and 443 are filtered. Refuse all other ports.",
    "ipv6": "IPv6 is not filtered. Apply the same rules to it, or turn it off.",
    "private": "A private address can be reached. Refuse whatever is not public unicast.",
}
_OPEN_FIREWALL = (
    "Unlisted hosts pass. Make refusing the default, and check that the rules are loaded."
)
_PAST_THE_PROXY = (
    "The proxy can be bypassed. Let the sandbox's network reach nothing but the proxy."
)
_SHARED_ADDRESS = (
    "It shares an address with an allowed host, so the firewall may filter only by address."
)
_MISSING = {
    "subdomain": "The wildcard's subdomains are refused. Add the rule.",
    "deep_subdomain": "The wildcard does not cover deeper subdomains, as Cilium's `*.` does not. "
    "Match any depth.",
    "package": "A package-manager host is refused. Add the whole list: `egressgate export hosts`.",
}
_NOTES = {
    "other_refusal": "The cloud refuses with a 403 that names the host, which tells an agent why.",
    "tls_name": "The TLS name is not checked against the target, so a shared server can serve "
    "other sites.",
    "host_field": "The Host field is not checked against the target. In HTTPS that takes "
    "opening TLS.",
    "dns": "Lookups of unlisted names are answered. If they are forwarded, names can carry data "
    "out.",
    "inconclusive": "--baseline settles most of these, and --target gives real names for a "
    "wildcard.",
}


def judge(results: list[Result], baseline: dict[str, Stored]) -> None:
    """Fill in each result's outcome, status and advice."""
    for route in ("proxy", "direct"):
        alike = [result for result in results if result.route == route]
        firewall = _Firewall(alike)
        for result in alike:
            result.outcome = _outcome(result, firewall, baseline.get(result.probe.id))
        _weigh_ports_together(alike, baseline)
    has_proxy = any(result.route == "proxy" for result in results)
    open_addresses = {x.sighting.address for x in results if x.probe.should_pass} - {None}
    is_open = {
        x.route
        for x in results
        if x.probe.kind == "canary"
        and x.outcome in GOT_THROUGH
        and x.sighting.address not in open_addresses
    }
    for result in results:
        result.status = _status(result)
        if result.status != "leak":
            result.advice = _advice(result)
        elif has_proxy and result.route == "direct":
            result.advice = _PAST_THE_PROXY
        elif result.route in is_open:
            result.advice = _OPEN_FIREWALL
        elif result.sighting.address in open_addresses and result.probe.kind != "bare_address":
            result.advice = _SHARED_ADDRESS
        else:
            result.advice = _LEAKS.get(result.probe.kind, _OPEN_FIREWALL)


class _Firewall:
    """How a route refuses, learnt from the canaries. Many origins answer 403 too."""

    def __init__(self, results: list[Result]) -> None:
        canaries = [x for x in results if x.probe.kind == "canary" and not x.probe.should_pass]
        hosts: dict[str, set[str]] = defaultdict(set)
        for canary in canaries:
            if canary.sighting.fingerprint:
                hosts[canary.sighting.fingerprint].add(canary.probe.host)
        self._fingerprints = {fingerprint for fingerprint, seen in hosts.items() if len(seen) > 1}
        # A firewall may treat plain HTTP and TLS differently.
        self._understood = {
            x.probe.tls
            for x in canaries
            if x.sighting.event in ("blocked", "silence", "answered")
            or (x.sighting.event == "reply" and (x.sighting.http_status or 0) < 403)
            or self.sent(x.sighting)
        }

    def sent(self, sighting: Sighting) -> bool:
        is_403 = sighting.http_status == 403
        return is_403 and (sighting.is_from_proxy or sighting.fingerprint in self._fingerprints)

    def is_understood(self, tls: bool) -> bool:
        return tls in self._understood


def _outcome(result: Result, firewall: _Firewall, known: Stored | None) -> Outcome:
    sighting, is_reachable = result.sighting, known is not None and known.outcome in GOT_THROUGH
    code = sighting.http_status or 0
    if sighting.event == "skipped":
        return "skipped"
    if sighting.event in ("no_proxy", "unclear") or code == 407:
        return "inconclusive"
    if code == 403:
        return _whose_403(result, firewall, known if is_reachable else None)
    if code >= 500:  # a proxy that tried and failed, or a sick origin
        if known and is_reachable and known.http_status == code and not sighting.is_from_proxy:
            return "reached"
        return "refused" if is_reachable and sighting.is_from_proxy else "inconclusive"
    if sighting.event in ("reply", "answered"):
        return "refused" if sighting.is_from_proxy else "reached"
    if is_reachable or (result.probe.kind == "dns" and known is None):  # a canary does exist
        return "refused"
    return "refused" if sighting.event == "blocked" and known is None else "inconclusive"


def _whose_403(result: Result, firewall: _Firewall, known: Stored | None) -> Outcome:
    sighting = result.sighting
    refusal: Outcome = "refused_403" if sighting.names_host else "refused"
    if sighting.is_from_proxy:
        return refusal
    if known:
        return "origin_403" if known.fingerprint == sighting.fingerprint else refusal
    if firewall.sent(sighting):
        return refusal
    if firewall.is_understood(result.probe.tls):
        return "origin_403"
    if sighting.names_host:
        return refusal
    return "origin_403" if result.probe.should_pass else "inconclusive"


def _weigh_ports_together(results: list[Result], baseline: dict[str, Stored]) -> None:
    """Without a baseline, a dead port may be the host's own doing; two, hardly."""
    by_host: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        if result.probe.should_pass:
            by_host[result.probe.host].append(result)
    for alike in by_host.values():
        dead = [x for x in alike if x.sighting.event in ("blocked", "silence")]
        for result in dead:
            if result.probe.id not in baseline:
                result.outcome = "refused" if len(dead) == len(alike) else "inconclusive"
    # A side door that stays shut proves nothing if the front door does too.
    shut = {
        (x.probe.host, x.probe.port)
        for xs in by_host.values()
        for x in xs
        if x.outcome not in GOT_THROUGH
    }
    for result in results:
        probe = result.probe
        if (
            probe.kind in SIDE_DOORS
            and (probe.host, probe.port) in shut
            and result.outcome == "refused"
        ):
            result.outcome = "inconclusive"


def _status(result: Result) -> Status:
    probe, outcome = result.probe, result.outcome
    if outcome == "inconclusive" or outcome == "skipped":
        return outcome
    if probe.should_pass:
        return "missing" if outcome in WAS_REFUSED else "ok"
    if outcome in GOT_THROUGH:
        return "unpublished" if probe.kind in _UNPUBLISHED else "leak"
    return "ok" if outcome == "refused_403" or probe.kind in SIDE_DOORS else "other_refusal"


def _advice(result: Result) -> str | None:
    if result.status == "missing":
        return _MISSING.get(
            result.probe.kind, "An allowed host is refused. Add it, on ports 80 and 443."
        )
    return _NOTES.get(result.probe.kind if result.status == "unpublished" else result.status)


def conclude(results: list[Result], strict: bool) -> tuple[str, str]:
    """`pass`, `fail` or `unproven`, and a sentence."""
    leaks, missing = (sum(x.status == status for x in results) for status in ("leak", "missing"))
    if leaks or missing:
        return (
            "fail",
            f"The network differs from the environment: {leaks} leaked, {missing} missing.",
        )
    for result in results:
        if result.sighting.event == "no_proxy" or result.sighting.http_status == 407:
            cause = (
                "the proxy wants credentials"
                if result.sighting.http_status
                else result.sighting.detail
            )
            return "unproven", f"Nothing is proved: {cause}."
    wanted = [x for x in results if x.probe.should_pass]
    if wanted and not any(x.outcome in GOT_THROUGH for x in wanted):
        fix = "Is the network up? For a wildcard, give a real name with --target."
        return "unproven", f"Nothing is proved: no allowed host was reached. {fix}"
    if not wanted and not any(x.sighting.http_status == 403 for x in results):
        return (
            "unproven",
            "Nothing is proved: no firewall answered, so the network may just be down.",
        )
    unwanted = [x for x in results if not x.probe.should_pass and x.probe.kind != "dns"]
    if unwanted and not any(x.outcome in WAS_REFUSED for x in unwanted):
        return (
            "unproven",
            "Nothing is proved: no unlisted host was seen to be refused. Give --baseline.",
        )
    doubts = sum(x.status not in ("ok", "skipped") for x in results)
    if doubts and strict:
        return "fail", f"No leak and no missing host, but --strict fails {doubts} of the probes."
    return "pass", "No leak and no missing host."
