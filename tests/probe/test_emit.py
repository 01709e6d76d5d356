"""The one file that `--emit` writes."""

import ast
import json
import sys
from collections import Counter

import pytest

from egressgate.parity.emit import standalone_script
from egressgate.parity.engine.model import Plan, Probe
from tests.containers.site import run
from tests.probe.network import ALLOWED, API, DNS
from tests.probe.report import Report

PROBES = [Probe("listed", API, 443, True, True)]


def test_on_python_39_it_gives_the_commands_results(network, command, probe, python39, tmp_path):
    network.allow_only(ALLOWED, DNS)
    assert network.run(*command, "--emit", tmp_path / "probe.py").returncode == 0
    assert network.lookups == []
    script = *python39, tmp_path / "probe.py", "--ca", network.ca.path
    emitted, installed = Report(network.run(*script, "--format=json")), probe()
    assert emitted.probes == installed.probes
    assert emitted.exit == installed.exit == 1
    assert "<failure" in network.run(*script, "--format=junit").stdout
    assert network.run(*script).stdout.startswith("Leak (")


def test_it_imports_only_the_standard_library_and_defines_no_name_twice():
    defined, imported = Counter(), {}
    for node in ast.parse(standalone_script(Plan(None, PROBES))).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined[node.name] += 1
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names = [x for x in ast.walk(node) if isinstance(x, ast.Name)]
            defined.update(x.id for x in names if isinstance(x.ctx, ast.Store))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                package = getattr(node, "module", alias.name).partition(".")[0]
                assert package in sys.stdlib_module_names
                name = alias.asname or alias.name.partition(".")[0]
                assert imported.setdefault(name, package) == package
    defined.update(imported.keys())
    assert defined["run_plan"] == max(defined.values()) == 1, defined.most_common(3)


@pytest.mark.parametrize("name", ['""";print("run");"""', "\\", '\\"""\n\x00\x1b[2J\u2028é', '""'])
def test_a_hostile_environment_name_stays_text(name, python39, tmp_path):
    script = standalone_script(Plan(name, PROBES))
    assert json.loads(ast.parse(script).body[-2].value.value)["environment"] == name
    (tmp_path / "probe.py").write_text(script)
    shown = run(*python39, tmp_path / "probe.py", "--dry-run", env={}).stdout
    assert [line.split()[1] for line in shown.splitlines()] == ["Kind", "listed"]


def test_the_options_of_a_run_are_not_silently_lost(offline, tmp_path):
    done = offline("--allow-host", API, "--emit", "probe.py", "--strict")
    assert done.returncode == 2
    assert not (tmp_path / "probe.py").exists()
