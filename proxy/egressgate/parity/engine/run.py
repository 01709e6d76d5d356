"""A whole run: the trips, side by side, and then the report."""

from __future__ import annotations

import json
import os
import queue
import sys
import threading
from dataclasses import dataclass

from egressgate.parity.engine.attempt import Prober
from egressgate.parity.engine.judge import conclude, judge
from egressgate.parity.engine.model import GOT_THROUGH, Plan, Result, Sighting
from egressgate.parity.engine.routes import Trip, plan_trips
from egressgate.parity.engine.stored import read_baseline, results_as_json
from egressgate.parity.engine.views import aligned, results_as_junit, results_as_table, target_of

WORKERS = 64
TIMEOUT_SECONDS = 5.0
RESULT_FORMATS = ("table", "json", "junit")

_EXIT_STATUS = {"pass": 0, "fail": 1, "unproven": 2}


@dataclass(frozen=True)
class RunOptions:
    proxy: str | None
    ca: str | None
    baseline: str | None
    timeout: float
    strict: bool
    verbose: bool
    dry_run: bool
    output: str


def run_plan(plan: Plan, options: RunOptions) -> int:
    """Print the report, and give the exit status. Raises `ProbeError`."""
    trips = plan_trips(plan, options.proxy)
    if options.dry_run:
        print(_list_trips(trips, options.output))
        return 0
    baseline = read_baseline(options.baseline) if options.baseline else {}
    addresses = {
        x.host: x.address
        for x in baseline.values()
        if x.address and ":" not in x.address and x.outcome in GOT_THROUGH
    }
    listed = {probe.host for probe in plan.probes if probe.should_pass}
    results = _make_trips(trips, Prober(options.timeout, options.ca, addresses, listed))
    judge(results, baseline)
    verdict, summary = conclude(results, baseline, options.strict)
    if options.output == "json":
        print(results_as_json(plan, results, verdict, summary))
    elif options.output == "junit":
        print(results_as_junit(plan, results, verdict, summary, options.strict))
    else:
        colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        print(results_as_table(results, summary, options.verbose, colour))
    return _EXIT_STATUS[verdict]


def _list_trips(trips: list[Trip], output: str) -> str:
    rows = [
        {
            "route": trip.route,
            "kind": trip.probe.kind,
            "target": target_of(trip.probe),
            "port": trip.probe.port or None,
            "expected": "open" if trip.probe.should_pass else "closed",
            "rule": trip.probe.rule or None,
        }
        for trip in trips
    ]
    if output == "json":
        return json.dumps({"probes": rows}, indent=2)
    titles = [title.capitalize() for title in rows[0]]
    return "\n".join(aligned([titles, *([str(x or "") for x in row.values()] for row in rows)]))


def _make_trips(trips: list[Trip], prober: Prober) -> list[Result]:
    """Trips to one port of one host go in turn, so no server is asked twice at once on a route."""
    lanes: dict[object, list[Trip]] = {}
    for trip in trips:
        lanes.setdefault((trip.route, trip.probe.host, trip.probe.port), []).append(trip)
    waiting = sorted(lanes.values(), key=len)
    done: queue.SimpleQueue[tuple[Trip, Sighting | Exception]] = queue.SimpleQueue()

    def work() -> None:
        while True:
            try:
                lane = waiting.pop()  # the longest first
            except IndexError:
                return
            for trip in lane:
                try:
                    done.put((trip, prober.attempt(trip)))
                except Exception as error:
                    done.put((trip, error))

    for _ in range(min(WORKERS, len(waiting))):
        threading.Thread(target=work, daemon=True).start()  # so that Ctrl-C need not wait
    sightings = {}
    for number in range(len(trips)):
        _show_progress(f"Probing [{'#' * (30 * number // len(trips)):30}] {number}/{len(trips)}")
        trip, sighting = done.get()
        if isinstance(sighting, Exception):
            raise sighting
        sightings[trip] = sighting
    _show_progress("")
    return [Result(trip.probe, trip.route, sightings[trip], trip.is_bypass) for trip in trips]


def _show_progress(line: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)
