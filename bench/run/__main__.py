"""Measure `egressgate run`: the time that it adds, and its rates as a share of `serve`'s.

`run` is reached by the proxy variables, and `transparent` without them.
"""

import sys
from dataclasses import replace
from time import monotonic

from bench.errors import WrongAnswer, exit_status
from bench.hosts import OPENED, Hosts
from bench.lab import Lab
from bench.opened.works import RATES
from bench.process import Process
from bench.proxies import Egressgate, Proxy
from bench.run.proxies import Run, Serve, Transparent
from bench.suite import Suite
from bench.works import WORKS, Effort, Sample, Target, Unstarted, Work

_SHARE = Target(0.8)


def _added_time(lab: Lab, proxy: Proxy, hosts: Hosts) -> Sample:
    """With the default settings, on every core: so it makes a CA, and prints its summary."""

    def seconds(*command: str) -> float:
        began = monotonic()
        with Process(command[0], command, lab.cores, lab.directory / "true.out") as process:
            process.wait()
            return monotonic() - began

    def count_logs() -> int:
        return sum(b'"policy"' in log.read_bytes() for log in lab.directory.glob("state/*/runs/*"))

    assert isinstance(proxy, Egressgate)
    policy, logs = str(proxy.write_policy(hosts.entries)), count_logs()
    added = seconds(proxy.find(), "run", "-c", policy, "--", "true") - seconds("true")
    if count_logs() != logs + 1:
        raise WrongAnswer("the run did not log its policy")
    return Sample(added)


SUITE = Suite(
    works=[
        Work(
            "start",
            "time added to `true`",
            "s",
            Target(1.5, is_ceiling=True, is_ratio=False),
            Unstarted(_added_time),
            among=(Run,),
        ),
        *(replace(x, title=f"opened: {x.title}", target=_SHARE, hosts=OPENED) for x in RATES),
        *(
            replace(WORKS[name], title=f"relayed: {WORKS[name].title}", target=_SHARE)
            for name in ("tunnels", "tunnel-down")
        ),
    ],
    proxies=[Serve, Run, Transparent],
    baselines=[Serve],
    judged=[Run, Transparent],
    seconds=1,
)


def main() -> None:
    arguments = SUITE.parser("bench.run", __doc__).parse_args()
    SUITE.run(arguments, Hosts.generate(10, 5), Effort(arguments.seconds))


if __name__ == "__main__":
    sys.exit(exit_status(main))
