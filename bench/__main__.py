"""Measure egressgate beside Squid, tinyproxy and our addon in stock mitmdump.

Each round runs every kind of work on every proxy in turn, so that a slow minute on the machine
falls on all of them. The table goes to stdout. Exit status: 0 measured, whether or not the targets
were met; 1 a wrong answer; 2 could not run.
"""

import argparse
import json
import os
import platform
import sys
from collections import defaultdict
from pathlib import Path

from bench import report
from bench.arguments import amount, count
from bench.errors import WrongAnswer, exit_status
from bench.hosts import Hosts
from bench.lab import Lab, open_lab
from bench.process import find_program
from bench.proxies import PROXIES
from bench.works import GROUPS, WORKS, Effort, Sample, Work


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    names = [*WORKS, *GROUPS]
    add = parser.add_argument
    add("work", nargs="*", metavar="WORK", help=f"{', '.join(names)} (default: all)")
    add("--proxy", action="append", choices=PROXIES, help="may be repeated (default: all)")
    add("--rounds", type=count, default=3, metavar="N", help="default: 3")
    add("--seconds", type=amount, default=1.5, metavar="S", help="of each trial (default: 1.5)")
    add("--large", action="store_true", help="10,000 entries and 1,000 hosts, for 10 and 5")
    add("--idle-tunnels", type=count, default=8000, metavar="N", help="default: 8000")
    add("--json", type=Path, metavar="FILE", help="also write every sample here")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.work if name not in names]:
        parser.error(f"there is no work {unknown[0]}; choose from {', '.join(names)}")
    if arguments.json and not arguments.json.parent.is_dir():
        parser.error(f"there is no directory {arguments.json.parent}")
    return arguments


def _trial(lab: Lab, work: Work, name: str, hosts: Hosts, effort: Effort) -> Sample:
    try:
        with lab.start(PROXIES[name](lab.directory), hosts) as subject:
            sample = work.measure(subject, effort)
            subject.proxy.finish(subject.process, subject.client.asked)
    except WrongAnswer as error:
        error.args = (f"{work.name} through {name}: {error}",)
        raise
    return sample


def main() -> None:
    arguments = _parse()
    works = dict.fromkeys(x for name in arguments.work or WORKS for x in GROUPS.get(name, [name]))
    proxies = list(dict.fromkeys(arguments.proxy or PROXIES))
    for proxy in proxies:
        find_program(PROXIES[proxy].program)
    hosts = Hosts.generate(10_000, 1000) if arguments.large else Hosts.generate(10, 5)
    effort = Effort(arguments.seconds, arguments.idle_tunnels)

    results: report.Results = defaultdict(lambda: defaultdict(list))
    with open_lab() as lab:
        for turn in range(1, arguments.rounds + 1):
            for work in (WORKS[name] for name in works if turn == 1 or WORKS[name].repeats):
                for proxy in proxies:
                    results[work.name][proxy].append(got := _trial(lab, work, proxy, hosts, effort))
                    figure = f"{report.number(got.value)} {work.unit}"
                    print(f"round {turn}, {work.name}, {proxy}: {figure}", file=sys.stderr)

    rows = report.summarise(results)
    print(report.as_markdown(rows))
    if arguments.json:
        setting = {
            "rounds": arguments.rounds,
            **vars(effort),
            "entries": len(hosts.entries),
            "hosts": len(hosts.allowed),
            "system": platform.platform(),
            "cores": os.cpu_count(),
            "python": platform.python_version(),
        }
        document = {"setting": setting, "results": report.as_json(rows)}
        arguments.json.write_text(json.dumps(document, indent=2) + "\n")


if __name__ == "__main__":
    sys.exit(exit_status(main))
