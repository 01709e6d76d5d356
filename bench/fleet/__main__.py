"""Measure `egressgate serve` as a fleet runs it, beside a plain one.

`tokens` has --token-key, --admin and ten environments; the proxies named for a number of
environments are the same with more. Workers are compared by wall time, on every core.
"""

import sys

from bench.errors import exit_status
from bench.fleet.proxies import Fleet, OneWorker, Plain, TenThousand, Thousand
from bench.fleet.works import RATES, SCALING, UPKEEP, WORKERS
from bench.hosts import Hosts
from bench.suite import Suite
from bench.works import Effort

SUITE = Suite(
    works=RATES + SCALING + UPKEEP,
    proxies=[Plain, Fleet, Thousand, TenThousand, *WORKERS],
    baselines=[Plain, OneWorker],
    judged=[Fleet],
    groups={
        "rates": [x.name for x in RATES],
        "workers": [x.name for x in SCALING],
        "upkeep": [x.name for x in UPKEEP],
    },
    seconds=1,
)


def main() -> None:
    arguments = SUITE.parser("bench.fleet", __doc__).parse_args()
    SUITE.run(arguments, Hosts.generate(10, 5), Effort(arguments.seconds))


if __name__ == "__main__":
    sys.exit(exit_status(main))
