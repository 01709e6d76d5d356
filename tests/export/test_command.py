import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from egressgate.cli.main import main
from egressgate.parity.export import TARGETS
from tests.support.policies import UNRESTRICTED, limited


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [x for x in os.environ if x.startswith("EGRESSGATE_")]:
        monkeypatch.delenv(name)

    def export(target, environment, *options):
        Path("environment.yaml").write_text(environment)
        arguments = ["export", target, "-c", "environment.yaml", *options]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return export


@pytest.mark.parametrize("target", TARGETS)
def test_the_options_count_and_each_difference_is_told(export, target):
    Path("mirrors.txt").write_text("mirror.example.com")
    result = export(
        target,
        limited("a.example.com", "10.0.0.5", allow_package_managers=True),
        *("--package-hosts=mirrors.txt", "--allow-host=b.example.com"),
        "--add-host=a.example.com=10.0.0.6",
    )
    assert result.exit_code == 0
    assert all(f"{x}.example.com" in result.stdout for x in ("a", "b", "mirror"))
    assert "crates.io" not in result.stdout
    prefix = f"{target}: warning: "
    notes = [x.removeprefix(prefix) for x in result.stderr.splitlines() if x.startswith(prefix)]
    assert notes[0].startswith("Left out 10.0.0.5: ")
    assert notes[1].startswith("--add-host is not exported")
    if target != "sandbox-runtime":  # JSON has no comments
        comments = " ".join(x.lstrip("# ") for x in result.stdout.splitlines() if x[:1] == "#")
        assert [note for note in notes if note not in comments] == []


@pytest.mark.parametrize("environment", ["name: a\nconfig: {type: cloud}", "type: self_hosted"])
def test_an_environment_without_networking_is_refused(export, environment):
    result = export("squid", environment)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "networking" in result.stderr


@pytest.mark.parametrize("target", ["hosts", "sandbox-runtime"])
def test_a_list_cannot_be_unrestricted(export, target):
    result = export(target, UNRESTRICTED)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "The environment is unrestricted" in result.stderr


def test_mitmproxy_is_not_imported():
    script = "import sys, egressgate.cli.export; sys.exit('mitmproxy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
