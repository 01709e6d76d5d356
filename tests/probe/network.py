"""A sandbox and a small internet, in network namespaces that reach nothing else.

sandbox (.1), behind nftables -- veth -- internet: DNS (.2), proxies (.3), origins (.10 and up)
"""

import json
import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from dnslib import AAAA, QTYPE, RCODE, RR, A, DNSRecord

from tests.containers.site import run
from tests.support.messages import response
from tests.support.namespaces import private_internet
from tests.support.origins import HttpOrigin
from tests.support.process import Process
from tests.support.tools import clean_environment, require
from tests.support.waiting import wait_until

RANGE = "198.51.100.0/24"
SANDBOX, DNS, GATEWAY, ALLOWED, ELSEWHERE = (f"198.51.100.{x}" for x in (1, 2, 3, 10, 20))
ELSEWHERE_V6 = "2001:db8::20"

API, CDN, ASSETS = "api.example.com", "cdn.example.com", "assets.cdn.example.com"
PACKAGES = "packages.example.com"
ENVIRONMENT = {
    "name": "probed",
    "config": {
        "type": "cloud",
        "networking": {"type": "limited", "allowed_hosts": [API, f"*.{CDN}"]},
    },
}

_SET_UP = f"""
{private_internet(DNS)}
ip address add {SANDBOX}/24 dev uplink
ip address add 2001:db8::1/64 dev uplink nodad
for address in {DNS} {GATEWAY} {ALLOWED} {ELSEWHERE}; do
    ip -netns internet address add $address/24 dev uplink
done
ip -netns internet address add {ELSEWHERE_V6}/64 dev uplink nodad
for link in lo uplink; do ip link set $link up; ip -netns internet link set $link up; done
echo ready
exec cat
"""


def is_allowed(host):
    return host == API or host.endswith(f".{CDN}")


def host_of(request):
    return request.headers["host"].partition(":")[0]


class Network(ExitStack):
    """A test may replace `app`, which answers for every origin, and add to `addresses`."""

    def start(self, directory, ca):
        self.directory, self.ca = directory, ca
        self.variables = clean_environment(directory)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = subprocess.Popen(["unshare", "--net", "--mount", "sh", "-ec", _SET_UP], **pipes)
        self._pid = self.enter_context(holder).pid  # the namespaces last until its input closes
        assert holder.stdout.readline() == b"ready\n"
        self.in_sandbox = ["nsenter", "--target", str(self._pid), "--net", "--mount"]
        self.on_internet = [*self.in_sandbox, "nsenter", "--net=/run/netns/internet"]

        (directory / "environment.json").write_text(json.dumps(ENVIRONMENT))
        (directory / "packages.txt").write_text(f"{PACKAGES}\n")
        self.policy = ["-c", directory / "environment.json"]
        self.policy += ["--package-hosts", directory / "packages.txt"]

        self.start_afresh()
        self.enter_context(self._name_server())
        tls = ca.server_context(API, f"*.{CDN}")
        for address, port in [("0.0.0.0", 80), ("0.0.0.0", 443), (ELSEWHERE_V6, 443)]:
            how = {"address": address, "port": port, "tls": tls if port == 443 else None}
            self.enter_context(self.make_outside(HttpOrigin, self._answer, **how))

    def start_afresh(self):
        self.app = lambda request: response()
        self.addresses = {}
        self.requests, self.lookups = [], []
        self.filter()

    def filter(self, *rules):
        """Replace the rules for the sandbox's outgoing packets."""
        chain = "\n".join(["type filter hook output priority 0", "oif lo accept", *rules])
        table = f"flush ruleset\ntable inet firewall {{\nchain out {{\n{chain}\n}}\n}}\n"
        run(*self.in_sandbox, "nft", table)

    def allow_only(self, *addresses, otherwise="reject"):
        self.filter(f"ip daddr {{ {', '.join(addresses)} }} accept", otherwise)

    def run(self, *command, env=None):
        return run(*self.in_sandbox, *command, env=self.variables | (env or {}), check=False)

    def make_outside(self, make, *arguments, **options):
        """A socket stays in the namespace of the thread that made it."""

        def enter_and_make():
            with Path(f"/proc/{self._pid}/root/run/netns/internet").open() as namespace:
                os.setns(namespace, os.CLONE_NEWNET)
            return make(*arguments, **options)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(enter_and_make).result()

    @contextmanager
    def egressgate(self, *options):
        """Our proxy on the environment. Gives its URL."""
        options = [*self.policy, "--allow-address", RANGE, "--allow-client", SANDBOX, *options]
        command = [require("egressgate"), "serve", "--listen", f"{GATEWAY}:3128", *options]
        with self._server(command, 3128) as url:
            yield url

    @contextmanager
    def squid(self, rules):
        settings = f"""
            http_port {GATEWAY}:3129
            visible_hostname squid.example.net
            pid_filename none
            access_log none
            cache_log /dev/null
            cache deny all
            netdb_filename none
            pinger_enable off
            shutdown_lifetime 0 seconds
        """
        Path(f"/proc/{self._pid}/root/run/squid.conf").write_text(f"{settings}\n{rules}")
        with self._server([require("squid"), "-N", "-f", "/run/squid.conf"], 3129, 9) as url:
            yield url

    @contextmanager
    def _server(self, command, port, stop_signal=15):
        process = Process([*self.on_internet, *map(str, command)], self.variables, self.directory)

        def is_listening():
            assert process.running, process.output
            with self.make_outside(socket.socket) as sock:
                return sock.connect_ex((GATEWAY, port)) == 0

        try:
            wait_until(is_listening, f"{command[0]} to listen")
            yield f"http://{GATEWAY}:{port}"
        finally:
            process.signal(stop_signal)
            process.wait()

    def _answer(self, request):
        self.requests.append(request)
        return self.app(request)

    @contextmanager
    def _name_server(self):
        with self.make_outside(socket.socket, type=socket.SOCK_DGRAM) as sock:
            sock.bind((DNS, 53))
            thread = threading.Thread(target=self._serve_names, args=[sock], daemon=True)
            thread.start()
            yield
            with suppress(OSError):  # Linux reports "not connected", but wakes the reader
                sock.shutdown(socket.SHUT_RD)
            thread.join()

    def _serve_names(self, sock):
        while (datagram := sock.recvfrom(4096))[0]:
            reply = DNSRecord.parse(datagram[0]).reply()
            name = str(reply.q.qname).lower().rstrip(".")
            self.lookups.append(name)
            found = self.addresses.get(name, [ALLOWED if is_allowed(name) else ELSEWHERE])
            if not found or reply.q.qtype == QTYPE.PTR:
                reply.header.rcode = RCODE.NXDOMAIN
            for address in found:
                kind, data = (QTYPE.AAAA, AAAA) if ":" in address else (QTYPE.A, A)
                if reply.q.qtype == kind:
                    reply.add_answer(RR(reply.q.qname, kind, rdata=data(address)))
            sock.sendto(reply.pack(), datagram[1])
