"""What a process holds, as /proc tells it."""

from pathlib import Path

import pytest

MIB = 1024 * 1024


def rss(pid):
    """Bytes resident now."""
    return _status_bytes(pid, "VmRSS")


def peak_rss(pid):
    """The most bytes that were ever resident."""
    return _status_bytes(pid, "VmHWM")


def descriptors(pid):
    return len(list((_proc(pid) / "fd").iterdir()))


def _status_bytes(pid, field):
    lines = (_proc(pid) / "status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def _proc(pid):
    if not Path("/proc/self/status").exists():
        pytest.skip("this system has no /proc to count memory and descriptors with")
    return Path("/proc", str(pid))
