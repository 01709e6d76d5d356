"""Measure egressgate beside Squid, tinyproxy and our addon in stock mitmdump."""

import sys

from bench.arguments import count
from bench.errors import exit_status
from bench.hosts import Hosts
from bench.proxies import Egressgate, Mitmdump, Squid, Tinyproxy
from bench.suite import Suite
from bench.works import GROUPS, WORKS, Effort

SUITE = Suite(
    works=list(WORKS.values()),
    proxies=[Egressgate, Squid, Tinyproxy, Mitmdump],
    baselines=[Squid],
    judged=[Egressgate],
    groups=GROUPS,
    origin_gives_way=True,
)


def main() -> None:
    parser = SUITE.parser("bench", __doc__)
    add = parser.add_argument
    add("--large", action="store_true", help="10,000 entries and 1,000 hosts, for 10 and 5")
    add("--idle-tunnels", type=count, default=8000, metavar="N", help="default: 8000")
    arguments = parser.parse_args()
    hosts = Hosts.generate(10_000, 1000) if arguments.large else Hosts.generate(10, 5)
    SUITE.run(arguments, hosts, Effort(arguments.seconds, arguments.idle_tunnels))


if __name__ == "__main__":
    sys.exit(exit_status(main))
