import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from egressgate.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Write `files` (text, or values as JSON) into a folder, and run the command there."""
    monkeypatch.chdir(tmp_path)

    def run(arguments, files=()):
        for name, value in dict(files).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(value if isinstance(value, str) else json.dumps(value, indent=1))
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return run


class Checked:
    """The JSON of `check`, with each kind of message as "file: message"."""

    def __init__(self, result):
        self.status, self.json = result.exit_code, json.loads(result.stdout)
        self.errors, self.warnings = (
            [f"{x['file']}: {x['message']}" for x in self.json["problems"] if x["severity"] == kind]
            for kind in ("error", "warning")
        )
        self.notes = [f"{x['file']}: {x['message']}" for x in self.json["unchecked"] if x["file"]]
        self.remarks = [x["message"] for x in self.json["unchecked"] if not x["file"]]
        kinds = "environment", "agent", "session", "deployment", "vault"
        self.passed = {x["file"]: kind for kind in kinds for x in self.json[f"{kind}s"]}


@pytest.fixture
def check(run):
    """Check the folder, or else the given arguments."""
    return lambda files, *given: Checked(run(["check", "--format=json", *(given or ".")], files))
