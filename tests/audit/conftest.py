import json
import os
import pty
import subprocess
import threading
from contextlib import ExitStack, suppress

import pytest

from tests.support.tools import clean_environment, require
from tests.support.waiting import PATIENCE, wait_until


@pytest.fixture
def way():
    return "serve"


@pytest.fixture(scope="session")
def variables(tmp_path_factory):
    return clean_environment(tmp_path_factory.mktemp("audit-home")) | {"TZ": "JST-9"}


@pytest.fixture
def cli(tmp_path, variables):
    """Run a command in `tmp_path` with `log` as its input, and check its exit status."""

    def cli(*arguments, log=b"", status=0, **more):
        done = subprocess.run(
            [require("egressgate"), *map(str, arguments)],
            input=bytes(log),
            cwd=tmp_path,
            env=variables | more,
            capture_output=True,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return cli


@pytest.fixture
def audit(cli):
    return lambda *more, **how: json.loads(cli("audit", "--format=json", *more, **how).stdout)


class Terminal:
    """A command whose stdout and stderr are a terminal."""

    def __init__(self, stack, command, **how):
        ours, theirs = pty.openpty()
        self.process = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=theirs, stderr=theirs, **how)
        )
        stack.callback(self.process.kill)
        os.close(theirs)
        self._data = bytearray()
        self._thread = threading.Thread(target=self._drain, args=[ours], daemon=True)
        self._thread.start()

    @property
    def text(self):
        return self._data.decode(errors="replace")

    def wait_for(self, text):
        wait_until(lambda: text in self.text, f"{text!r} on the terminal")

    def wait(self):
        status = self.process.wait(PATIENCE)
        self._thread.join(PATIENCE)
        return status

    def _drain(self, descriptor):
        with suppress(OSError):  # Linux's way to say that the other end has closed
            while data := os.read(descriptor, 65536):
                self._data += data
        os.close(descriptor)


@pytest.fixture
def terminal(tmp_path, variables):
    with ExitStack() as stack:
        yield lambda *arguments: Terminal(
            stack, [require("egressgate"), *arguments], cwd=tmp_path, env=variables
        )
