import pytest

from egressgate.files.environment import read_environments
from egressgate.files.problems import InvalidFile, Report
from egressgate.rules.address import AddressRules


@pytest.fixture(scope="session")
def write(tmp_path_factory):
    """`write(content, name)` gives a path. Its scope is wide so that property tests can use it."""
    folder = tmp_path_factory.mktemp("files")

    def write(content, name="environment.yaml"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return write


@pytest.fixture(scope="session")
def read(write):
    """`read(content, name)` gives a file's environments and all its problems."""

    def read(*file):
        path = write(*file)
        report = Report(path.name)
        try:
            definitions = read_environments(path, report, AddressRules())
        except InvalidFile:
            definitions = []
        return [x.environment for x in definitions], report.problems

    return read


@pytest.fixture(scope="session")
def errors(read):
    """`errors(content, name)` gives a file's errors, each as "line: message"."""
    return lambda *file: [f"{x.line}: {x.message}" for x in read(*file)[1] if x.severity == "error"]
