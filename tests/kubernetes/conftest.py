from contextlib import ExitStack

import pytest

from tests.docs.pages import ROOT, blocks_on
from tests.kubernetes.cluster import Cluster
from tests.kubernetes.manifests import PAGE, SECRET
from tests.support.tools import require


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """With all that the manual's own commands create.

    Each xdist worker starts its own, which takes seconds. So few tests use it, with subtests.
    """
    require("openssl")
    keys, install, sandbox, *_ = blocks_on(PAGE, "sh")
    # A controller would make these, and no pod is admitted without one.
    accounts = "for x in egressgate sandboxes; do kubectl -n $x create sa default; done\n"
    with ExitStack() as stack:
        cluster = Cluster(stack, tmp_path_factory.mktemp("cluster"))
        (cluster.home / "deploy").symlink_to(ROOT / "deploy")
        script = keys + install + accounts + sandbox
        done = cluster.run("bash", "-euo", "pipefail", "-c", script, EXAMPLE_API_KEY=SECRET)
        assert (done.returncode, done.stderr) == (0, "")
        yield cluster
