"""The benchmark and the soak run. Nothing here asserts a speed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.tools import require

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")


def run(command, *more):
    done = subprocess.run(
        [sys.executable, "-m", *command.split(), *more],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_tiny_benchmark_compares_us_with_squid(tmp_path):
    require("nginx")
    require("squid")
    table = run(
        "bench tunnels requests --proxy egressgate --proxy squid --rounds 1 --seconds 0.1 --json",
        tmp_path / "out.json",
    )
    rows = json.loads((tmp_path / "out.json").read_text())["results"]
    assert [(row["work"], row["proxy"]) for row in rows] == [
        (work, proxy) for work in ("tunnels", "requests") for proxy in ("egressgate", "squid")
    ]
    for ours, squids in rows[:2], rows[2:]:
        assert ours["ratio"] == ours["median"]["value"] / squids["median"]["value"]
        assert f"{ours['ratio']:.2f}x" in table


def test_a_short_soak_loses_and_leaks_nothing():
    require("nginx")
    figures = run("bench.soak --minutes 0.04 --margin 1000")  # too short for memory to settle
    for done in "policy reloads", "log rotations", "slow reads", "aborted connections", "none lost":
        assert done in figures
