"""A command that puts works to proxies, and prints the table."""

import argparse
import json
import os
import platform
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench import report
from bench.arguments import amount, count
from bench.errors import CannotRun, WrongAnswer
from bench.hosts import Hosts
from bench.lab import Lab, open_lab
from bench.proxies import Proxy
from bench.works import Effort, Sample, Unstarted, Work

_EPILOG = """Each round runs every kind of work on every proxy in turn, so that a slow minute on the
machine falls on all of them. The table goes to stdout. Exit status: 0 measured, whether or not the
targets were met; 1 a wrong answer; 2 could not run."""


@dataclass(frozen=True)
class Suite:
    works: Sequence[Work]
    proxies: Sequence[type[Proxy]]
    baselines: Sequence[type[Proxy]]
    judged: Sequence[type[Proxy]]  # the targets are for these
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    seconds: float = 1.5
    origin_gives_way: bool = False

    def parser(self, module: str, about: str | None) -> argparse.ArgumentParser:
        parser = argparse.ArgumentParser(f"python -m {module}", description=about, epilog=_EPILOG)
        names = [*(work.name for work in self.works), *self.groups]
        proxies = [proxy.name for proxy in self.proxies]

        def work(name: str) -> str:
            if name not in names:
                parser.error(f"there is no work {name}; choose from {', '.join(names)}")
            return name

        add, each = parser.add_argument, f"of each trial (default: {self.seconds})"
        add("work", nargs="*", type=work, metavar="WORK", help=f"{', '.join(names)} (default: all)")
        add("--proxy", action="append", choices=proxies, help="may be repeated (default: all)")
        add("--rounds", type=count, default=3, metavar="N", help="default: 3")
        add("--seconds", type=amount, default=self.seconds, metavar="S", help=each)
        add("--json", type=_new_file, metavar="FILE", help="also write every sample here")
        return parser

    def run(self, arguments: argparse.Namespace, hosts: Hosts, effort: Effort) -> None:
        trials = self._choose(arguments.work, arguments.proxy)
        for proxy in dict.fromkeys(proxy for _, proxy in trials):
            proxy.find()

        results: report.Results = defaultdict(lambda: defaultdict(list))
        with open_lab(origin_gives_way=self.origin_gives_way) as lab:
            for turn in range(1, arguments.rounds + 1):
                for work, proxy in trials:
                    if turn == 1 or (work.repeats and proxy.repeats):
                        got = _trial(lab, work, proxy(lab.directory), hosts, effort)
                        results[work][proxy.name].append(got)
                        figure = f"{report.number(got.value)} {work.unit}"
                        print(f"round {turn}, {work.name}, {proxy.name}: {figure}", file=sys.stderr)

        baselines, judged = ({x.name for x in some} for some in (self.baselines, self.judged))
        rows = report.summarise(results, baselines, judged)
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

    def _choose(
        self, works: list[str], proxies: list[str] | None
    ) -> list[tuple[Work, type[Proxy]]]:
        names = {x for name in works for x in self.groups.get(name, [name])}
        trials = [
            (work, proxy)
            for work in self.works
            for proxy in work.among or self.proxies
            if (not names or work.name in names) and (not proxies or proxy.name in proxies)
        ]
        if not trials:
            raise CannotRun("None of those proxies does any of those works.")
        return trials


def _trial(lab: Lab, work: Work, proxy: Proxy, hosts: Hosts, effort: Effort) -> Sample:
    hosts = proxy.hosts or work.hosts or hosts
    try:
        if isinstance(work.measure, Unstarted):
            return work.measure.measure(lab, proxy, hosts)
        with lab.start(proxy, hosts) as subject:
            sample = work.measure(subject, effort)
            proxy.finish(subject.process, subject.client.asked)
    except WrongAnswer as error:
        error.args = (f"{work.name} through {proxy.name}: {error}",)
        raise
    return sample


def _new_file(text: str) -> Path:
    if not (path := Path(text)).parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no directory {path.parent}")
    return path
