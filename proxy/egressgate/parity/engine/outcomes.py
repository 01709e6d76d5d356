"""From what was seen to who answered. Where two stories fit, the probe is inconclusive."""

from __future__ import annotations

from collections import defaultdict

from egressgate.parity.engine.model import (
    GOT_THROUGH,
    MADE_UP,
    SIDE_DOORS,
    Outcome,
    Probe,
    Result,
    Sighting,
)
from egressgate.parity.engine.stored import Stored

_NO_REPLY = ("blocked", "silence", "tls_error")


def find_outcomes(results: list[Result], baseline: dict[str, Stored]) -> None:
    """Fill in each result's outcome. Each route has a firewall of its own."""
    is_alive = any(x.sighting.event == "reply" for x in results)
    for route in ("proxy", "direct"):
        alike = [result for result in results if result.route == route]
        firewall = _Firewall(alike)
        for result in alike:
            known = baseline.get(result.probe.id)
            result.outcome = _outcome(result, firewall, known, is_alive)
            if result.outcome == "inconclusive" and _is_absent(result.sighting, known):
                result.outcome = "skipped"
                result.sighting.detail += ", and the baseline did not reach it either"
        _refuse_dead_hosts(alike, baseline)
        _doubt_side_doors(alike)


class _Firewall:
    """How a route refuses, learnt from the canaries. Many origins answer 403 too."""

    def __init__(self, results: list[Result]) -> None:
        canaries = [x for x in results if _is_closed_canary(x.probe)]
        hosts: dict[str, set[str]] = defaultdict(set)
        for canary in canaries:
            if canary.sighting.fingerprint:
                hosts[canary.sighting.fingerprint].add(canary.probe.host)
        self._fingerprints = {fingerprint for fingerprint, seen in hosts.items() if len(seen) > 1}
        # A firewall may treat plain HTTP and TLS differently.
        self._understood = {x.probe.tls for x in canaries if self._is_telling(x.sighting)}

    def sent(self, sighting: Sighting) -> bool:
        is_403 = sighting.http_status == 403
        return is_403 and (sighting.is_from_proxy or sighting.fingerprint in self._fingerprints)

    def is_understood(self, tls: bool) -> bool:
        """Whether we know what it does with an unlisted host, so that another 403 is not its."""
        return tls in self._understood

    def _is_telling(self, sighting: Sighting) -> bool:
        code = sighting.http_status
        if code is None:
            return sighting.event in _NO_REPLY
        return self.sent(sighting) or (code < 500 and code not in (403, 407))


def _is_closed_canary(probe: Probe) -> bool:
    """One that would answer if it were let through."""
    return probe.kind == "canary" and not probe.should_pass and probe.port in (80, 443)


def _outcome(result: Result, firewall: _Firewall, known: Stored | None, is_alive: bool) -> Outcome:
    sighting = result.sighting
    reachable = known if known and known.outcome in GOT_THROUGH else None
    if sighting.event == "skipped":
        return "skipped"
    if sighting.event == "answered":
        return "reached"
    if sighting.http_status == 403:
        return _whose_403(result, firewall, reachable)
    if sighting.http_status is not None:
        return _whose_reply(sighting, sighting.http_status, reachable)
    if known:
        is_proof = reachable is not None and _would_answer_if_open(result)
    else:
        is_proof = _is_refusal_by_itself(result, is_alive)
    return "refused" if is_proof else "inconclusive"


def _is_absent(sighting: Sighting, known: Stored | None) -> bool:
    """Whether there is nothing there to reach, with or without a firewall."""
    is_unanswered = sighting.event in (*_NO_REPLY, "no_name") or (sighting.http_status or 0) >= 500
    return is_unanswered and known is not None and known.outcome not in GOT_THROUGH


def _would_answer_if_open(result: Result) -> bool:
    """For a host that the baseline reached."""
    if result.sighting.event == "no_name":  # code that knows the address might still get out
        return result.probe.should_pass or result.probe.kind == "dns"
    return result.sighting.event in _NO_REPLY


def _is_refusal_by_itself(result: Result, is_alive: bool) -> bool:
    probe, event = result.probe, result.sighting.event
    if probe.kind == "dns":  # a canary's name does exist
        return True
    if _is_closed_canary(probe) and is_alive:
        return event in _NO_REPLY
    return event == "blocked" and not probe.should_pass


def _whose_reply(sighting: Sighting, code: int, reachable: Stored | None) -> Outcome:
    if code == 407:
        return "inconclusive"
    if code < 500:
        return "refused" if sighting.is_from_proxy else "reached"
    # A proxy that tried and failed, or a sick origin.
    if reachable and sighting.is_from_proxy:
        return "refused"
    return "reached" if reachable and reachable.http_status == code else "inconclusive"


def _whose_403(result: Result, firewall: _Firewall, reachable: Stored | None) -> Outcome:
    sighting = result.sighting
    refusal: Outcome = "refused_403" if sighting.names_host else "refused"
    if sighting.is_from_proxy or (reachable and reachable.http_status != 403):
        return refusal
    if reachable and reachable.fingerprint == sighting.fingerprint:
        return "origin_403"
    if firewall.sent(sighting):
        return refusal
    if firewall.is_understood(result.probe.tls):
        return "origin_403"
    if sighting.names_host:
        return refusal
    return "origin_403" if result.probe.should_pass else "inconclusive"


def _refuse_dead_hosts(results: list[Result], baseline: dict[str, Stored]) -> None:
    """Without a baseline, one dead port of a real host may be its own doing; all, hardly."""
    by_host: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        if result.probe.should_pass and result.probe.kind not in MADE_UP:
            by_host[result.probe.host].append(result)
    for ports in by_host.values():
        if all(_is_cut_off(x) and x.probe.id not in baseline for x in ports):
            for result in ports:
                result.outcome = "refused"


def _is_cut_off(result: Result) -> bool:
    if result.route == "proxy":  # a proxy is silent while it waits for the host
        return result.sighting.event == "blocked"
    return result.sighting.event in _NO_REPLY


def _doubt_side_doors(results: list[Result]) -> None:
    """A side door that stays shut proves nothing if the front door does too."""
    shut = {
        (x.probe.host, x.probe.port)
        for x in results
        if x.probe.should_pass and x.outcome not in GOT_THROUGH
    }
    for x in results:
        is_shut_side_door = x.probe.kind in SIDE_DOORS and x.outcome == "refused"
        if is_shut_side_door and (x.probe.host, x.probe.port) in shut:
            x.outcome = "inconclusive"
