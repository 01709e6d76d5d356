"""What tests ask of one running container."""

import json

from tests.support.waiting import wait_until

# Uses the proxy and trust variables, as any client would.
_FETCH = """
import sys, urllib.error, urllib.request
request = urllib.request.Request(sys.argv[1], headers={"X-Key": sys.argv[2]})
try:
    print(urllib.request.urlopen(request, timeout=10).read().decode(), end="")
except urllib.error.URLError as error:
    print(error, end="")
"""

_DIAL = """
import socket, sys
try:
    socket.create_connection(sys.argv[1:], 3).close()
    print("connected", end="")
except OSError as error:
    print(error, end="")
"""

_LOOK_UP = """
import socket, sys
try:
    print(socket.getaddrinfo(sys.argv[1], None, socket.AF_INET)[0][4][0], end="")
except OSError:
    pass
"""


class Container:
    def __init__(self, site, name):
        self._site = site
        self.name = name

    def run(self, *command, env=None, **how):
        variables = [f"--env={name}={value}" for name, value in (env or {}).items()]
        return self._site.podman("exec", *variables, self.name, *command, **how)

    def fetch(self, url, key="none", **how):
        """The body, or else the error."""
        return self._python(_FETCH, url, key, **how)

    def dial(self, address, port):
        """The word "connected", or else the error."""
        return self._python(_DIAL, address, port)

    def look_up(self, name):
        """The address, or an empty string."""
        return self._python(_LOOK_UP, name)

    def variables(self, *command):
        """Those that a program gets from `exec`, or from a `command` that prints them so."""
        listing = self.run(*(command or ("env", "-0"))).stdout
        return dict(x.split("=", 1) for x in listing.split("\0")[:-1])

    def privileges(self):
        """Those of process 1, as the kernel sees them."""
        lines = self.run("cat", "/proc/1/status").stdout.splitlines()
        status = {name: value.split() for name, value in (x.split(":", 1) for x in lines)}
        mounts = map(str.split, self.run("cat", "/proc/1/mounts").stdout.splitlines())
        return {
            "root": "0" in status["Uid"] + status["Gid"],
            "capabilities": int(status["CapBnd"][0], 16),
            "can_gain_more": status["NoNewPrivs"] == ["0"],
            "can_write_root": any(x[1] == "/" and x[3].startswith("rw") for x in mounts),
        }

    def is_healthy(self):
        return self._site.podman("healthcheck", "run", self.name, check=False).returncode == 0

    def logs(self):
        return self._site.podman("logs", self.name)

    def records(self, event=None):
        records = map(json.loads, self.logs().stdout.splitlines())
        return [record for record in records if event in (None, record["event"])]

    def wait_for_start(self):
        def started():
            said = self.logs().stderr
            assert self.state()["Running"], said
            return "listening on" in said

        wait_until(started, "the proxy to start", 60)

    def state(self):
        return json.loads(self._site.podman("inspect", self.name).stdout)[0]["State"]

    def _python(self, script, *arguments, **how):
        return self.run("python", "-IS", "-c", script, *arguments, **how).stdout


UNPRIVILEGED = {"root": False, "capabilities": 0, "can_gain_more": False, "can_write_root": False}


def write_policy(directory, text):
    """Replace the file by a rename, as editors do, and let the image's user read it."""
    draft = directory / "draft"
    draft.write_text(text)
    draft.chmod(0o644)
    directory.chmod(0o755)
    draft.replace(directory / "environment.yaml")
