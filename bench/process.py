"""A server pinned to its cores, and what it uses. Every figure covers its child processes too."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from bench.errors import CannotRun, WrongAnswer

PATIENCE = 60.0

_PR_SET_PDEATHSIG = 1
_CPUCLOCK_SCHED = 2


def find_program(name: str) -> str:
    places = [str(Path(sys.executable).parent), *os.get_exec_path(), "/usr/sbin"]
    if path := shutil.which(name, path=os.pathsep.join(places)):
        return path
    raise CannotRun(f"{name} is not installed.")


def is_bound(protocol: str, port: int) -> bool:
    """Asked of the kernel, since a trial connection would show in some proxies' logs."""
    return f":{port:04X} 00000000:0000 " in Path("/proc/net", protocol).read_text()


def comes_true(condition: Callable[[], object], seconds: float = PATIENCE) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


class Process:
    """Killed when its `with` block ends, or when we die."""

    def __init__(
        self, name: str, command: Sequence[str | Path], cores: Sequence[int], output: Path
    ) -> None:
        prctl = ctypes.CDLL(None).prctl

        def prepare() -> None:
            os.sched_setaffinity(0, cores)
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

        self.name = name
        self._output = output
        with output.open("wb") as file:
            self._popen = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                cwd=Path(__file__).parents[1],
                env={k: v for k, v in os.environ.items() if not k.startswith("EGRESSGATE_")},
                process_group=0,  # a session of its own would be scheduled as a group of its own
                preexec_fn=prepare,
            )
        self.pid = self._popen.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._popen.poll() is None:
            os.killpg(self._popen.pid, signal.SIGKILL)
            self._popen.wait()
        if error and (said := self.output.strip()):
            error.add_note(f"The last output of {self.name}:\n{said[-2000:]}")

    @property
    def output(self) -> str:
        return self._output.read_text(errors="replace")

    def wait_until_ready(self, is_ready: Callable[[], object]) -> None:
        in_time = comes_true(lambda: self._popen.poll() is not None or is_ready())
        if not in_time or self._popen.poll() is not None:
            raise CannotRun(f"{self.name} did not start.")

    def send_signal(self, number: int) -> None:
        self._popen.send_signal(number)

    def stop(self) -> None:
        """Ask it to end, and insist that it ends well."""
        self._popen.terminate()
        self.wait()

    def wait(self) -> None:
        if not comes_true(lambda: self._popen.poll() is not None):
            raise WrongAnswer(f"{self.name} did not stop")
        if status := self._popen.returncode:
            raise WrongAnswer(f"{self.name} ended with status {status}")

    def cpu_seconds(self) -> float:
        """User and system time, from the scheduler's count of nanoseconds.

        This is the clock of `clock_getcpuclockid`. Unlike schedstat, it keeps the time of threads
        that have ended, and tinyproxy ends one with each connection.
        """
        return sum(time.clock_gettime(~pid << 3 | _CPUCLOCK_SCHED) for pid in self._pids())

    def resident_bytes(self) -> int:
        """From the page tables: the counters behind `VmRSS` are approximate."""
        return self._bytes("smaps_rollup", "Rss")

    def forget_peak(self) -> None:
        for pid in self._pids():
            Path(f"/proc/{pid}/clear_refs").write_text("5")

    def peak_bytes(self) -> int:
        return self._bytes("status", "VmHWM")

    def descriptors(self) -> int:
        return sum(len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in self._pids())

    def _bytes(self, file: str, field: str) -> int:
        texts = (Path(f"/proc/{pid}/{file}").read_text() for pid in self._pids())
        return sum(int(text.partition(f"\n{field}:")[2].split()[0]) * 1024 for text in texts)

    def _pids(self) -> list[int]:
        if self._popen.poll() is not None:
            raise WrongAnswer(f"{self.name} died with status {self._popen.returncode}")
        children = defaultdict(list)
        for entry in Path("/proc").iterdir():
            with suppress(ValueError, OSError):
                parent = (entry / "stat").read_bytes().rpartition(b")")[2].split()[1]
                children[int(parent)].append(int(entry.name))
        found = [self.pid]
        for pid in found:
            found += children[pid]
        return found
