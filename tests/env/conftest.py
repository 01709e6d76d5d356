import json

import pytest

from tests.support.sandbox_env import run_env


@pytest.fixture
def env(tmp_path):
    """Run the command with `tmp_path` as its folder and its home."""
    return lambda *arguments, **how: run_env(tmp_path, *arguments, **how)


@pytest.fixture
def variables(env):
    return lambda *arguments, **how: json.loads(env("--format=json", *arguments, **how).stdout)
