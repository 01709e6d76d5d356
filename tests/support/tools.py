"""Find the outside programs that some tests drive."""

import os
import shutil
import sys
from pathlib import Path

import pytest


def require(name):
    """The path of a program. Without it, give up."""
    beside_python = str(Path(sys.executable).parent)
    found = shutil.which(name, path=beside_python) or shutil.which(name)
    return found or give_up(f"{name} is not installed")


def give_up(reason):
    """Skip the test; but fail it in CI, which must run every test."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def clean_environment(home):
    """Variables for a child process, free of the developer's proxies, registries and settings."""
    return {"PATH": os.environ["PATH"], "HOME": str(home), "LC_ALL": "C.UTF-8"}
