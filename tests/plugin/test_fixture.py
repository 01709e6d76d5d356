"""The plugin as users get it: found by its entry point, in a pytest run of their own."""

import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

pytest_plugins = ["pytester"]

PAGE = Path(__file__).parents[2] / "docs/library.md"


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # the others are slow to import

    def run(source):
        pytester.makepyfile(source)
        return pytester.runpytest_subprocess("-p", "egressgate", "-W", "error")

    return run


def test_the_example_in_the_docs_passes(run):
    (example,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)
    run(example).assert_outcomes(passed=1)


def test_a_failed_test_leaves_nothing_and_a_bad_policy_explains_itself(run, pytester, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(scratch := pytester.mkdir("scratch")))
    result = run("""
        from pathlib import Path

        def test_fails(egressgate):
            Path("url").write_text(egressgate([]).url)
            assert False

        def test_bad_policy(egressgate):
            egressgate(["api.example.com:443"])
    """)
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(
        [
            '>*egressgate(?"api.example.com:443"?)',
            "E *CannotRun: egressgate could not start.",
            'E *"api.example.com:443" contains a port*',
        ]
    )
    result.stdout.no_fnmatch_line("*testing.py*")
    assert list(scratch.glob("egressgate-*")) == []
    port = int((pytester.path / "url").read_text().rpartition(":")[2])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_the_plugin_imports_nothing_that_pytest_has_not():
    script = (
        "import sys, pytest; before = set(sys.modules); import egressgate.pytest_plugin; "
        "print(*sorted(set(sys.modules) - before))"
    )
    added = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert added == ["egressgate", "egressgate.pytest_plugin"]


def test_the_lazy_package_still_lists_and_checks_its_names():
    import egressgate

    assert set(egressgate.__all__) <= set(dir(egressgate))
    assert all(getattr(egressgate, name) for name in egressgate.__all__)
    assert not hasattr(egressgate, "Settings")
