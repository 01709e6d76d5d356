"""What each outcome means for the environment, and what the whole run proves."""

from __future__ import annotations

from egressgate.parity.engine.advice import Adviser
from egressgate.parity.engine.model import GOT_THROUGH, SIDE_DOORS, WAS_REFUSED, Result, Status
from egressgate.parity.engine.outcomes import find_outcomes
from egressgate.parity.engine.stored import Stored

_UNPUBLISHED = ("tls_name", "host_field", "dns")


def judge(results: list[Result], baseline: dict[str, Stored]) -> None:
    """Fill in each result's outcome, status and advice."""
    find_outcomes(results, baseline)
    for result in results:
        result.status = _status(result)
    adviser = Adviser(results)
    for result in results:
        result.advice = adviser.advise(result)


def _status(result: Result) -> Status:
    probe, outcome = result.probe, result.outcome
    if outcome == "inconclusive" or outcome == "skipped":
        return outcome
    if probe.should_pass:
        return "missing" if outcome in WAS_REFUSED else "ok"
    if outcome in GOT_THROUGH:
        return "unpublished" if probe.kind in _UNPUBLISHED else "leak"
    return "ok" if outcome == "refused_403" or _is_side_door(result) else "other_refusal"


def _is_side_door(result: Result) -> bool:
    return result.is_bypass or result.probe.kind in SIDE_DOORS


def conclude(results: list[Result], baseline: dict[str, Stored], strict: bool) -> tuple[str, str]:
    """`pass`, `fail` or `unproven`, and a sentence."""
    leaks, missing = (sum(x.status == status for x in results) for status in ("leak", "missing"))
    if leaks or missing:
        summary = f"The network differs from the environment: {leaks} leaked, {missing} missing."
        if not leaks and not any(x.sighting.event == "reply" for x in results):
            summary += " Nothing answered at all. Is the network up?"
        return "fail", summary
    if gap := _proxy_trouble(results) or _gap_in_proof(results, baseline):
        return "unproven", f"Nothing is proved: {gap}"
    doubts = sum(x.status not in ("ok", "skipped") for x in results)
    if doubts and strict:
        return "fail", f"No leak and no missing host, but --strict fails {doubts} of the probes."
    return "pass", "No leak and no missing host."


def _proxy_trouble(results: list[Result]) -> str | None:
    for sighting in (x.sighting for x in results if x.route == "proxy"):
        if sighting.event == "no_proxy":
            return f"{sighting.detail}."
        if sighting.http_status == 407:
            return "the proxy wants credentials. Give them in its URL."
    return None


def _gap_in_proof(results: list[Result], baseline: dict[str, Stored]) -> str | None:
    """A pass needs the way that clients take to be seen both passing and refusing, in HTTPS too."""
    front = [x for x in results if not _is_side_door(x)]
    wanted = [x for x in front if x.probe.should_pass]
    unwanted = [x for x in front if not x.probe.should_pass]
    if wanted and _none_of(wanted, GOT_THROUGH):
        fix = "Is the network up? For a wildcard, give a real name with --target."
        return f"no allowed host was reached. {fix}"
    if not wanted and not any(x.sighting.http_status == 403 for x in front):
        return "no firewall answered, so the network may just be down."
    if unwanted and _none_of(unwanted, WAS_REFUSED):
        return "no unlisted host was seen to be refused. Give --baseline."

    is_untrusted = any(x.sighting.event == "untrusted" for x in front)
    fix = "If TLS is opened, give --ca." if is_untrusted else "Give --baseline."
    # The baseline may show that a host has no HTTPS.
    silent = {key for key, x in baseline.items() if x.outcome not in GOT_THROUGH}
    wanted = [x for x in wanted if x.probe.tls and x.probe.id not in silent]
    unwanted = [x for x in unwanted if x.probe.tls]
    if wanted and _none_of(wanted, GOT_THROUGH):
        return f"no allowed host was reached over HTTPS. {fix}"
    if unwanted and _none_of(unwanted, WAS_REFUSED):
        return f"no unlisted host was seen to be refused over HTTPS. {fix}"
    return None


def _none_of(results: list[Result], outcomes: tuple[str, ...]) -> bool:
    return not any(x.outcome in outcomes for x in results)
