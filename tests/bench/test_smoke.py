"""The benchmarks and the soak run. Nothing here asserts a speed."""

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
    figures = run("bench.soak --opened --minutes 0.04 --margin 1000")  # memory cannot settle
    for done in "policy reloads", "log rotations", "slow reads", "aborted connections", "none lost":
        assert done in figures
    for done in "credential BENCH_KEY", "HTTP/1.1 transfers", "HTTP/2 transfers":
        assert done in figures


@pytest.mark.parametrize(
    ("command", "cells"),
    [
        ("opened h2-transfer --transfer 2", ["HTTP/2", "at most 20 MiB"]),
        ("run start", ["at most 1.5 s"]),
        ("run requests --proxy transparent", ["| transparent ", "at least 0.8x"]),
        ("fleet change --proxy tokens", ["one change"]),
    ],
)
def test_each_suite_prints_its_table(command, cells):
    require("nginx")
    table = run(f"bench.{command} --rounds 1 --seconds 0.05")
    assert [cell for cell in cells if cell not in table] == []
