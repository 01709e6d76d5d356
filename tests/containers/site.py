"""A container host and a small internet, in network namespaces that reach nothing else.

containers -- bridges -- host (198.51.100.1) -- veth -- internet (198.51.100.2): DNS, origins
"""

import json
import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from dnslib import QTYPE, RR, A, DNSRecord

from tests.support.namespaces import private_internet
from tests.support.origins import HttpOrigin
from tests.support.tools import clean_environment

INTERNET = "198.51.100.2"

CONTAINERS_CONF = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
log_driver = "k8s-file"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
[network]
network_backend = "netavark"
network_config_dir = "{directory}/networks"
"""

# The machine's images can be read, but its own containers are out of this podman's sight.
_STORAGE_CONF = """
[storage]
driver = "{driver}"
graphroot = "{directory}/storage"
runroot = "/run/containers/storage"
[storage.options]
additionalimagestores = ["{images}"]
"""

_SET_UP = f"""
{private_internet(INTERNET)}
ip address add 198.51.100.1/24 dev uplink
ip -netns internet address add {INTERNET}/24 dev uplink
for link in lo uplink; do ip link set $link up; ip -netns internet link set $link up; done
echo ready
exec cat
"""


def run(*command, check=True, **how):
    done = subprocess.run(
        list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True, **how
    )
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


class Site(ExitStack):
    def start(self, directory):
        store = json.loads(run("podman", "info", "--format", "json").stdout)["store"]
        self._variables = clean_environment(directory)
        for name, text in {"CONF": CONTAINERS_CONF, "STORAGE_CONF": _STORAGE_CONF}.items():
            path = self._variables[f"CONTAINERS_{name}"] = directory / name.lower()
            images, driver = store["graphRoot"], store["graphDriverName"]
            path.write_text(text.format(directory=directory, images=images, driver=driver))

        # The namespaces last until this process's input is closed.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = subprocess.Popen(["unshare", "--net", "--mount", "sh", "-ec", _SET_UP], **pipes)
        self._pid = self.enter_context(holder).pid
        assert holder.stdout.readline() == b"ready\n"
        self.callback(self.podman, "rm", "--all", "--force", "--time=0")
        self.dns = self._on_the_internet(NameServer)
        self.callback(self.dns.close)

    def run(self, *command, env=None, **how):
        """Run a command on the container host."""
        enter = ["nsenter", "--target", self._pid, "--net", "--mount"]
        return run(*enter, *command, env=self._variables | (env or {}), **how)

    def podman(self, *arguments, **how):
        return self.run("podman", *arguments, **how)

    def origin(self, **how):
        return self._on_the_internet(lambda: HttpOrigin(address=INTERNET, **how))

    def _on_the_internet(self, make):
        """A socket stays in the namespace of the thread that made it."""

        def enter_and_make():
            with Path(f"/proc/{self._pid}/root/run/netns/internet").open() as namespace:
                os.setns(namespace, os.CLONE_NEWNET)
            return make()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(enter_and_make).result()


class NameServer:
    """Gives the origins' address for every name, and remembers what it was asked."""

    def __init__(self):
        self.asked = set()
        self._sock = socket.socket(type=socket.SOCK_DGRAM)
        self._sock.bind((INTERNET, 53))
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self):
        with suppress(OSError):  # Linux reports "not connected", but wakes the reader
            self._sock.shutdown(socket.SHUT_RD)
        self._thread.join()
        self._sock.close()

    def _serve(self):
        while (datagram := self._sock.recvfrom(4096))[0]:
            data, peer = datagram
            reply = DNSRecord.parse(data).reply()
            self.asked.add(str(reply.q.qname).lower().rstrip("."))
            if reply.q.qtype == QTYPE.A:
                reply.add_answer(RR(reply.q.qname, ttl=60, rdata=A(INTERNET)))
            self._sock.sendto(reply.pack(), peer)
