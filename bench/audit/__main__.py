"""Time the whole `egressgate audit` command beside two ways to read the same log by hand.

The three take turns on one file, and each figure is a median of wall time. Then `audit` is piped a
log ten times as long, with the same hosts, to compare its peak memory. Its counts are checked.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from time import monotonic

from bench.arguments import count
from bench.audit.log import SyntheticLog
from bench.audit.peak import PEAK
from bench.errors import WrongAnswer, exit_status
from bench.process import find_program

_LOOP = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"
_JQ = 'select(.event == "decision") | [.host, .decision] | @tsv'


def _seconds(command: list[str]) -> float:
    began = monotonic()
    if subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
        raise WrongAnswer(f"{command[0]} failed")
    return monotonic() - began


def _peak_mib(log: SyntheticLog, batches: Iterable[bytes]) -> float:
    command = [sys.executable, "-c", PEAK, find_program("egressgate"), "audit", "--format=json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin
        assert process.stdout
        with process.stdin:
            process.stdin.writelines(batches)
        report, _, peak_kib = process.stdout.read().rstrip().rpartition(b"\n")
    if process.returncode:
        raise WrongAnswer("audit failed")
    hosts = json.loads(report)["hosts"]
    if {x["host"]: x["allowed"] + x["denied"] for x in hosts} != log.attempts:
        raise WrongAnswer("audit's counts are not those of the log")
    return int(peak_kib) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.audit", description=__doc__)
    parser.add_argument("--records", type=count, default=1_000_000, metavar="N")
    parser.add_argument("--hosts", type=count, default=500, metavar="N")
    parser.add_argument(
        "--processes", type=count, default=1, metavar="N", help="that wrote the log"
    )
    parser.add_argument("--rounds", type=count, default=5, metavar="N")
    arguments = parser.parse_args()

    short, long = (
        SyntheticLog(arguments.records * x, arguments.hosts, arguments.processes) for x in (1, 10)
    )
    with tempfile.TemporaryDirectory(prefix="bench-") as directory:
        path = Path(directory, "decisions.jsonl")
        with path.open("wb") as file:
            file.writelines(short.batches())
        jq = shlex.join([find_program("jq"), "-r", _JQ, str(path)])
        commands = {
            "egressgate audit": [find_program("egressgate"), "audit", str(path)],
            "a loop of json.loads": [sys.executable, "-c", _LOOP, str(path)],
            "jq, sort and uniq -c": ["sh", "-c", f"{jq} | sort | uniq -c"],
        }
        rounds = [list(map(_seconds, commands.values())) for _ in range(arguments.rounds)]
        with path.open("rb") as file:
            short_peak = _peak_mib(short, iter(lambda: file.read(1 << 20), b""))

    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print(f"| {arguments.records:,} records | Seconds | To audit |\n|---|---|---|")
    for name, seconds in zip(commands, medians, strict=True):
        print(f"| {name} | {seconds:.2f} | {seconds / medians[0]:.2f}x |", flush=True)
    growth = _peak_mib(long, long.batches()) / short_peak
    print(f"\nPeak memory: {short_peak:.0f} MiB, and {growth:.2f}x that for ten times the records.")


if __name__ == "__main__":
    sys.exit(exit_status(main))
