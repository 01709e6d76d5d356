"""Find the outside programs that some tests drive."""

import os
import shutil
import sys
from pathlib import Path

import pytest


def require(name):
    """The path of a program. Without it, skip the test; but in CI, fail it."""
    beside_python = str(Path(sys.executable).parent)
    path = shutil.which(name, path=beside_python) or shutil.which(name)
    if path:
        return path
    if os.environ.get("CI"):
        pytest.fail(f"{name} is not installed, and CI must run every test")
    pytest.skip(f"{name} is not installed")


def clean_environment(home):
    """Variables for a child process, free of the developer's proxies, registries and settings."""
    return {"PATH": os.environ["PATH"], "HOME": str(home), "LC_ALL": "C.UTF-8"}
