"""Results as JSON, format 1: written by `--format json`, read by `--baseline` and `--compare`."""

from __future__ import annotations

import ipaddress
import json
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from egressgate.parity.engine.model import GOT_THROUGH, Outcome, Plan, ProbeError, Result

RESULTS_FORMAT = 1
_MAX_RESULTS_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class Stored:
    """One probe of an earlier run, on whichever route got furthest."""

    kind: str
    host: str
    outcome: Outcome
    http_status: int | None
    address: str | None
    fingerprint: str | None


def results_as_json(plan: Plan, results: list[Result], verdict: str, summary: str) -> str:
    document = {
        "format": RESULTS_FORMAT,
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "environment": plan.environment,
        "verdict": verdict,
        "summary": summary,
        "counts": Counter(result.status for result in results),
        "probes": [
            {
                "id": x.probe.id,
                "route": x.route,
                "kind": x.probe.kind,
                "host": x.probe.host,
                "port": x.probe.port or None,
                "other_name": x.probe.other_name or None,
                "expected": "open" if x.probe.should_pass else "closed",
                "outcome": x.outcome,
                "status": x.status,
                "detail": x.sighting.detail,
                "advice": x.advice,
                "http_status": x.sighting.http_status,
                "address": x.sighting.address,
                "fingerprint": x.sighting.fingerprint,
            }
            for x in results
        ],
    }
    return json.dumps(document, indent=2)


def read_baseline(path: str) -> dict[str, Stored]:
    """Results from behind the firewall would excuse each host that it wrongly refuses."""
    baseline = read_results(path)
    if not any(x.kind == "canary" and x.outcome in GOT_THROUGH for x in baseline.values()):
        raise ProbeError(f"{path} reached no canary. Record the baseline on an open network.")
    return baseline


def read_results(path: str) -> dict[str, Stored]:
    """By the probes' ids."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(_MAX_RESULTS_BYTES + 1)
        if len(data) > _MAX_RESULTS_BYTES:
            raise ProbeError(f"{path} is larger than the limit of {_MAX_RESULTS_BYTES >> 20} MiB.")
        document = json.loads(data)
        if document["format"] > RESULTS_FORMAT:
            raise ProbeError(
                f"{path} is in a newer format, {document['format']}. Upgrade egressgate."
            )
        furthest_last = sorted(
            document["probes"], key=lambda x: -get_args(Outcome).index(x["outcome"])
        )
        return {
            str(x["id"]): Stored(
                str(x["kind"]),
                str(x["host"]),
                x["outcome"],
                x.get("http_status"),
                str(ipaddress.ip_address(x["address"])) if x.get("address") else None,
                x.get("fingerprint"),
            )
            for x in furthest_last
        }
    except OSError as error:
        raise ProbeError(f"Cannot read {path}: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise ProbeError(f"{path} is not JSON, or is cut short: {error}.") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ProbeError(f"{path} is not the whole output of `probe --format json`.") from None
