"""Measure opened TLS beside stock mitmproxy and Squid with ssl-bump. Every key is ECDSA P-256.

`vault` is egressgate swapping a secret into each request and out of each reply, and `addon` is our
addon in stock mitmdump. If Debian's squid-openssl is not the installed Squid, unpack it with
`dpkg -x` and name the folder in SQUID_OPENSSL.
"""

import sys

from bench.arguments import count
from bench.errors import exit_status
from bench.hosts import OPENED
from bench.opened.proxies import Addon, BumpingSquid, Inspecting, Mitmproxy, Vault
from bench.opened.works import HTTP1, HTTP2
from bench.suite import Suite
from bench.works import Effort

SUITE = Suite(
    works=HTTP1 + HTTP2,
    proxies=[Inspecting, Vault, Mitmproxy, BumpingSquid, Addon],
    baselines=[Mitmproxy],
    judged=[Inspecting],
    groups={"http1": [x.name for x in HTTP1], "http2": [x.name for x in HTTP2]},
    seconds=0.75,
)


def main() -> None:
    parser = SUITE.parser("bench.opened", __doc__)
    add = parser.add_argument
    add("--idle-connections", type=count, default=500, metavar="N", help="default: 500")
    add("--transfer", type=count, default=1024, metavar="MIB", help="default: 1024")
    arguments = parser.parse_args()
    effort = Effort(arguments.seconds, arguments.idle_connections, arguments.transfer)
    SUITE.run(arguments, OPENED, effort)


if __name__ == "__main__":
    sys.exit(exit_status(main))
