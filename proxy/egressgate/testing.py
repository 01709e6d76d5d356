"""The real proxy in a child process, for users' own tests."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import ExitStack
from difflib import get_close_matches
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import msgspec

from egressgate.log.records import DecisionRecord
from egressgate.settings import OPTIONS, CannotRun

__all__ = ["CannotRun", "DecisionRecord", "PolicySource", "Proxy"]

type PolicySource = str | os.PathLike[str] | Mapping[str, object] | Sequence[str] | Set[str] | None

START_SECONDS = 60
STOP_SECONDS = 10

_OPTIONS = {option.name: option for option in OPTIONS}
_GREETING = re.compile(r"^egressgate is listening on .*\n +curl .*-x (http://\S+) ", re.MULTILINE)


class Proxy:
    """`egressgate serve`, running from now until `stop` or the end of a `with` block.

    Raises `CannotRun`, with the proxy's own words, if it does not start.
    """

    def __init__(self, policy: PolicySource = None, **options: object) -> None:
        if policy is not None and "config" in options:
            raise CannotRun("Give the policy or `config`, not both.")
        with ExitStack() as stack:
            directory = Path(stack.enter_context(TemporaryDirectory(prefix="egressgate-")))
            options = {"config": _policy_file(policy, directory), **options}
            options["listen"] = options.get("listen") or "127.0.0.1:0"
            options["log"] = options.get("log") or directory / "decisions.jsonl"
            command = [sys.executable, "-P", "-m", "egressgate", "serve", *_arguments(options)]
            self._log = stack.enter_context(_Log(str(options["log"])))
            self._messages = directory / "messages.txt"
            with self._messages.open("wb") as messages:
                self._process = subprocess.Popen(
                    command,
                    env={k: v for k, v in os.environ.items() if not k.startswith("EGRESSGATE_")},
                    stdin=subprocess.DEVNULL,
                    stdout=messages,
                    stderr=messages,
                )
            stack.callback(self._end_process)
            self.url = self._wait_for_url()
            self._cleanup: ExitStack | None = stack.pop_all()

    @property
    def env(self) -> dict[str, str]:
        """The variables that send a program through the proxy, with no host exempt."""
        lower = {"http_proxy": self.url, "https_proxy": self.url, "no_proxy": ""}
        return lower | {name.upper(): value for name, value in lower.items()}

    @property
    def decisions(self) -> list[DecisionRecord]:
        """Every decision so far. Each is here before its client has any reply."""
        return self._log.decisions()

    def stop(self) -> None:
        """End the proxy and whatever is open through it. Raises `CannotRun` if it had failed."""
        cleanup, self._cleanup = self._cleanup, None
        if cleanup:
            with cleanup:
                if status := self._process.poll():
                    raise self._failure(f"ended by itself, with status {status}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _wait_for_url(self) -> str:
        deadline = time.monotonic() + START_SECONDS
        while not (greeting := _GREETING.search(self._said())):
            if self._process.poll() is not None:
                raise self._failure("could not start")
            if time.monotonic() > deadline:
                raise self._failure(f"did not start within {START_SECONDS} s")
            time.sleep(0.01)
        return greeting[1]

    def _end_process(self) -> None:
        # A second signal ends the wait for open transfers. Two of one kind could merge.
        self._process.send_signal(signal.SIGTERM)
        self._process.send_signal(signal.SIGINT)
        try:
            self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _said(self) -> str:
        return self._messages.read_text(errors="replace")

    def _failure(self, what: str) -> CannotRun:
        return CannotRun(f"egressgate {what}.\n{self._said()}".strip())


class _Log:
    """The decisions that are added to a log from now on. They outlast the file."""

    def __init__(self, path: str) -> None:
        if path == "-":
            raise CannotRun("`log` must be a file, as the decisions are read from it.")
        try:
            self._file = Path(path).expanduser().open("a+b")
        except OSError as error:
            raise CannotRun(f"Cannot open the log {path}: {error.strerror}.") from None
        self._unfinished = b""
        self._decisions: list[DecisionRecord] = []

    def decisions(self) -> list[DecisionRecord]:
        if not self._file.closed:
            *lines, self._unfinished = (self._unfinished + self._file.read()).split(b"\n")
            records = (msgspec.json.decode(line) for line in lines if line)
            decisions = [record for record in records if record["event"] == "decision"]
            self._decisions += msgspec.convert(decisions, list[DecisionRecord])
        return list(self._decisions)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            self.decisions()


def _policy_file(policy: PolicySource, directory: Path) -> str | os.PathLike[str] | None:
    if policy is None or isinstance(policy, str | os.PathLike):
        return policy
    if not isinstance(policy, Mapping):
        policy = {"type": "limited", "allowed_hosts": list(policy)}
    path = directory / "policy.json"
    path.write_text(json.dumps(dict(policy), indent=2))
    return path


def _arguments(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        if name not in _OPTIONS:
            hints = [f" Did you mean `{x}`?" for x in get_close_matches(name, _OPTIONS, n=1)]
            raise CannotRun(f"`egressgate serve` has no option `{name}`.{''.join(hints)}")
        flag = _OPTIONS[name].flag
        if value is True:
            yield flag
        elif isinstance(value, Mapping):
            yield from (f"{flag}={key}={x}" for key, x in value.items())
        elif isinstance(value, list | tuple | Set):
            yield from (f"{flag}={x}" for x in value)
        elif value is not None and value is not False:
            yield f"{flag}={value}"
