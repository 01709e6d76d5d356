"""Install the project as users do, into a new virtual environment outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.install.once import once
from tests.support.tools import require

ROOT = Path(__file__).parents[2]
PINS = ROOT / "requirements/run.txt"

_NO_INDEX = re.compile(r"Failed to establish a new connection|dns error|tcp connect error")


def run(*command):
    """With the developer's own settings for pip and uv, which name the package index."""
    done = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode and _NO_INDEX.search(done.stdout) and not os.environ.get("CI"):
        pytest.skip("the package index cannot be reached")
    assert done.returncode == 0, done.stdout


def uv(*arguments):
    run(shutil.which("uv", path=ROOT / ".uv/bin") or require("uv"), *arguments)


def from_wheel(python, directory):
    """The wheel is built from the sdist, and brings only the dependencies that it declares."""
    uv("build", "--python", python, "--out-dir", directory, ROOT)
    [wheel] = directory.glob("*.whl")
    uv("pip", "install", "--python", python, "--constraints", PINS, wheel)


def from_git(python, directory):
    """This installs the last commit. uv fetches the dependencies first, only to save time."""
    require("git")
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    uv("pip", "install", "--python", python, "--requirements", PINS)
    pip = (sys.executable, "-m", "pip", "--python", python)
    run(*pip, "install", "--retries=1", f"git+{ROOT.as_uri()}")


@pytest.fixture(scope="session", params=[from_wheel, from_git], ids=["wheel", "git"])
def venv(request, tmp_path_factory):
    def install(directory):
        uv("venv", "--python", sys.executable, directory / "venv")
        request.param(directory / "venv/bin/python", directory)
        return str(directory / "venv")

    return Path(once(tmp_path_factory, request.param.__name__, install))
