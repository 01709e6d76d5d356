"""A machine to use `run` on: namespaces of the test's own, in which only its mocks can be reached.

Each command also has a session of its own, so a signal to its group reaches no one else.
"""

import json
import os
import pwd
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.probe.network import API, ENVIRONMENT, RANGE, Network
from tests.support.decision_log import DecisionLog
from tests.support.policies import environment
from tests.support.process import Output
from tests.support.tools import clean_environment, require
from tests.support.waiting import PATIENCE, wait_until

INSIDE = Path(__file__).parent / "inside"
NO_PROXY = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY NODE_USE_ENV_PROXY\n"


class Host(Network):
    def start(self, directory, ca):
        super().start(directory, ca)
        needed = Path(sys.base_prefix), Path(sys.prefix), INSIDE.parents[2]
        self._show_to_everyone(sorted({*needed, *(x.resolve() for x in needed)}))

    def _show_to_everyone(self, folders):
        """Python, or a link to it, may be in root's home. In this view, nothing else is there."""
        lines, covered = [], set()
        for number, folder in enumerate(folders):
            closed = [x for x in folder.parents if not x.stat().st_mode & stat.S_IXOTH]
            if closed:
                lines.insert(0, f"mkdir /run/{number}; mount --bind '{folder}' /run/{number}")
                if closed[-1] not in covered:
                    covered.add(closed[-1])
                    lines.append(f"mount -t tmpfs -o mode=755 tmpfs '{closed[-1]}'")
                lines.append(f"mkdir -p '{folder}'; mount --bind /run/{number} '{folder}'")
        self.shell("\n".join(lines))

    def shell(self, script):
        done = self.run("sh", "-ec", f"umask 022\n{script}")
        assert done.returncode == 0, done.stderr

    def path(self, path):
        return Path(f"/proc/{self._pid}/root{path}")

    def make_here(self, make):
        def enter_and_make():
            with Path(f"/proc/{self._pid}/ns/net").open() as namespace:
                os.setns(namespace, os.CLONE_NEWNET)
            return make()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(enter_and_make).result()


class User(ExitStack):
    """Someone on the host, in an empty home with `environment.yaml`."""

    def __init__(self, host, name):
        super().__init__()
        self.host, self.account = host, pwd.getpwnam(name)
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory())).resolve()
        os.chown(self.home, self.account.pw_uid, self.account.pw_gid)
        self.variables = clean_environment(self.home)
        self.variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.write("environment.yaml", environment(ENVIRONMENT["config"]["networking"]))
        shutil.copy(host.ca.path, self.write("origins.pem", ""))
        self.log = DecisionLog(lambda: b"".join(x.read_bytes() for x in self.logs()))

    def write(self, name, text):
        (path := self.home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        for part in (path, *(x for x in path.parents if x.is_relative_to(self.home))):
            os.chown(part, self.account.pw_uid, self.account.pw_gid)
        return path

    def logs(self):
        return sorted(self.home.glob(".local/state/egressgate/runs/*.jsonl"))

    def confined(self, *command, options=()):
        mocks = "--allow-address", RANGE, "--upstream-ca", "origins.pem"
        run = require("egressgate"), "run", "-c", "environment.yaml", *mocks, *options
        return [*run, "--", *command]

    def start(self, *command, env=None, **streams):
        ids = f"--reuid={self.account.pw_uid}", f"--regid={self.account.pw_gid}", "--clear-groups"
        line = [*self.host.in_sandbox, "setpriv", *ids, "env", "-C", self.home, *command]
        job = Job(list(map(str, line)), self.variables | (env or {}), streams)
        self.callback(job.stop)
        return job

    def run(self, *command, options=(), **how):
        """Run a command under `egressgate run`, to its end."""
        return self.start(*self.confined(*command, options=options), **how).finish()

    def shell(self, script, **how):
        """The same for a script, in which every command has to succeed."""
        done = self.run(*self.bash(script), **how)
        assert done.status == 0, done
        return done

    def bash(self, script):
        return "bash", "-euc", f"{_TOOLS}\n{script}"

    def script(self, name, *arguments):
        return sys.executable, "-I", INSIDE / f"{name}.py", *arguments


# `set -e` ignores a command after `!`.
_TOOLS = """
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
fails() { if "$@"; then echo "succeeded: $*" >&2; return 1; fi; }
"""


class Job:
    def __init__(self, command, variables, streams):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams
        self.popen = subprocess.Popen(
            command, env=variables, start_new_session=True, bufsize=0, **pipes
        )
        self.pid, self.status = self.popen.pid, None
        self._outputs = [Output(x) for x in (self.popen.stdout, self.popen.stderr) if x]

    def __repr__(self):
        return "\n".join([f"status {self.status}", *(x.read().decode() for x in self._outputs)])

    @property
    def out(self):
        return self._outputs[0].read().decode()

    @property
    def err(self):
        return self._outputs[1].read().decode()

    def wait_for(self, text):
        try:
            wait_until(lambda: text in self.out or text in self.err, repr(text), 3 * PATIENCE)
        except AssertionError as error:
            raise AssertionError(f"{error}: {self}") from None

    def type(self, line):
        self.popen.stdin.write(f"{line}\n".encode())

    def finish(self):
        if self.popen.stdin:
            self.popen.stdin.close()
        self.status = self.popen.wait(5 * PATIENCE)
        for output in self._outputs:
            output.finish()
        assert "Traceback" not in repr(self), self
        return self

    def stop(self):
        if self.popen.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()
        if self.popen.stdin:
            self.popen.stdin.close()


def vault(**sources):
    networking = {"type": "limited", "allowed_hosts": [API]}
    common = {"type": "environment_variable", "networking": networking}
    auths = [common | {"secret_name": name} | source for name, source in sources.items()]
    return json.dumps({"credentials": [{"auth": x} for x in auths]})


def children(pid):
    """Oldest first. Those of `run` are the proxy and init."""
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def descendants(pid):
    return [y for x in children(pid) for y in (x, *descendants(x))]


def state(pid):
    """As in `ps`, or None once it has ended."""
    with suppress(OSError):
        letter = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
        return None if letter in "ZX" else letter
    return None
