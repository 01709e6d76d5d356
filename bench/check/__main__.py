"""Time the whole `egressgate check` command on project folders of several sizes.

Each agent has two lists of eight domains and an MCP server, and the environment grows with their
number. Each figure is a median. The errors that `check` finds are counted against those planted.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from time import monotonic

from bench.arguments import count
from bench.check.project import write_project
from bench.errors import WrongAnswer, exit_status
from bench.process import find_program


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _time(folder: str, errors: int) -> tuple[float, float]:
    """Seconds of wall time and of CPU."""
    began, cpu = monotonic(), _children_cpu()
    done = subprocess.run([find_program("egressgate"), "check", folder], stdout=subprocess.PIPE)
    seconds = monotonic() - began, _children_cpu() - cpu
    if (done.returncode, done.stdout.count(b": error: ")) != (1, errors):
        raise WrongAnswer(f"check did not find exactly the {errors} errors that were planted")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.check", description=__doc__)
    parser.add_argument("--agents", type=count, nargs="+", default=[1, 500, 5000], metavar="N")
    parser.add_argument("--rounds", type=count, default=5, metavar="N")
    arguments = parser.parse_args()

    print("| Agents | Seconds | CPU seconds | CPU ms an agent |\n|---|---|---|---|")
    for agents in arguments.agents:
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            errors = write_project(Path(folder), agents)
            rounds = [_time(folder, errors) for _ in range(arguments.rounds)]
        wall, cpu = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {agents:,} | {wall:.2f} | {cpu:.2f} | {1000 * cpu / agents:.2f} |", flush=True)


if __name__ == "__main__":
    sys.exit(exit_status(main))
