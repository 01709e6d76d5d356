import os
import subprocess
import sys

import pytest

ENVIRONMENT = """\
name: test
config:
  networking:
    type: limited
    allowed_hosts: [api.example.com, "*.cdn.example.com"]
    allow_package_managers: true
"""


@pytest.fixture(scope="session")
def bytecode(tmp_path_factory):
    """A cache for the commands to share, in case the installed packages have none."""
    return tmp_path_factory.mktemp("bytecode")


@pytest.fixture
def run(tmp_path, bytecode):
    """Run the command in a folder that holds good.yaml and the given `files`."""
    skipped = ("EGRESSGATE_", "PYTHONDONTWRITEBYTECODE")
    inherited = {name: x for name, x in os.environ.items() if not name.startswith(skipped)}

    def run(*arguments, files=(), **variables):
        for name, text in {"good.yaml": ENVIRONMENT, **dict(files)}.items():
            (tmp_path / name).write_text(text, encoding="utf-8")
        result = subprocess.run(
            [sys.executable, "-m", "egressgate", *arguments],
            cwd=tmp_path,
            env={**inherited, "PYTHONPYCACHEPREFIX": str(bytecode), **variables},
            capture_output=True,
            encoding="utf-8",
        )
        assert "Traceback" not in result.stderr
        return result

    return run
