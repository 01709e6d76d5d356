"""The options of a run, for both `egressgate probe` and the file that it emits."""

from __future__ import annotations

import argparse
import json
import sys

from egressgate.parity.engine.model import Plan, Probe, ProbeError
from egressgate.parity.engine.run import RESULT_FORMATS, TIMEOUT_SECONDS, RunOptions, run_plan
from egressgate.parity.engine.views import as_text

# The flag, its value's name or None for a switch, and its help.
RUN_FLAGS = (
    ("--proxy", "URL", "Test this proxy alone, not the proxy variables and going direct."),
    ("--ca", "FILE", "Trust these PEM roots too, for a firewall that opens TLS."),
    ("--baseline", "RESULTS", "JSON results from an open network, to settle inconclusive probes."),
    ("--strict", None, "Fail on every probe that is not as in the cloud, or is inconclusive."),
    ("--verbose", None, "Show every probe."),
    ("--dry-run", None, "List the probes, and send nothing."),
)
TIMEOUT_HELP = f"The time for each probe. Default: {TIMEOUT_SECONDS:g}."


def parse_timeout(text: str) -> float:
    if not 0 < (seconds := float(text)) <= 3600:
        raise ValueError("write a number of seconds above 0, up to 3600")
    return seconds


def standalone_main(plan_json: str) -> int:
    parser = argparse.ArgumentParser(description="Test whether this network behaves as planned.")
    for flag, metavar, description in RUN_FLAGS:
        if metavar:
            parser.add_argument(flag, metavar=metavar, help=description)
        else:
            parser.add_argument(flag, action="store_true", help=description)
    parser.add_argument(
        "--timeout",
        type=parse_timeout,
        default=TIMEOUT_SECONDS,
        metavar="SECONDS",
        help=TIMEOUT_HELP,
    )
    parser.add_argument("--format", dest="output", choices=RESULT_FORMATS, default="table")
    stored = json.loads(plan_json)
    plan = Plan(stored["environment"], [Probe(*fields) for fields in stored["probes"]])
    try:
        return run_plan(plan, RunOptions(**vars(parser.parse_args())))
    except ProbeError as error:
        print(f"error: {as_text(str(error))}", file=sys.stderr)
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
    return 2
