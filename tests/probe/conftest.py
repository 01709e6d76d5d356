"""`probe` dials public names, so a real run happens only inside `network`, which needs root."""

import os
import shutil
from pathlib import Path

import pytest

from tests.containers.site import run
from tests.probe.network import Network
from tests.probe.report import Report
from tests.support.tools import clean_environment, give_up, require


@pytest.fixture(scope="session")
def shared_network(tmp_path_factory, ca):
    for program in ("unshare", "nsenter", "ip", "nft"):
        require(program)
    if os.geteuid() != 0 or run("unshare", "--net", "--mount", "true", check=False).returncode:
        give_up("real probes need root, to make network namespaces")
    with Network() as network:
        network.start(tmp_path_factory.mktemp("network"), ca)
        yield network


@pytest.fixture
def network(shared_network):
    """With no firewall, where every name exists and every origin answers 200."""
    shared_network.start_afresh()
    return shared_network


@pytest.fixture
def command(network):
    return [require("egressgate"), "probe", *network.policy]


@pytest.fixture
def probe(network):
    """Run `egressgate probe` in the sandbox."""

    def probe(*options, env=None, ca=network.ca.path, policy=network.policy):
        command = require("egressgate"), "probe", *policy
        trust = ["--ca", ca] if ca else []
        return Report(network.run(*command, "--format=json", *trust, *options, env=env))

    return probe


@pytest.fixture
def offline(tmp_path):
    """For --dry-run, --emit and --compare, which send nothing."""

    def offline(*options, env=None):
        assert {"--dry-run", "--emit", "--compare"} & set(options)
        env = clean_environment(tmp_path) | (env or {})
        return run(require("egressgate"), "probe", *options, env=env, cwd=tmp_path, check=False)

    return offline


@pytest.fixture(scope="session")
def python39():
    """The command for a Python 3.9 that can import only its standard library."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    named = os.environ.get("EGRESSGATE_TEST_PYTHON39")
    found = [named, *pyenv.glob("versions/3.9.*/bin/python"), shutil.which("python3.9")]
    for path in filter(None, found):
        if run(path, "--version", check=False).stdout.startswith("Python 3.9."):
            return [path, "-I", "-S"]
    return give_up("no Python 3.9 was found: name one in EGRESSGATE_TEST_PYTHON39")
