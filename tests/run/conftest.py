"""These tests need root, to make the namespaces round `run` and to become `nobody`."""

import os

import pytest

pytest.register_assert_rewrite("tests.run.host")

from tests.run.host import Host, User  # noqa: E402
from tests.support.tools import give_up, require  # noqa: E402


@pytest.fixture(scope="session")
def shared_host(tmp_path_factory, ca):
    for program in ("unshare", "nsenter", "setpriv", "ip", "nft", "bash", "curl"):
        require(program)
    if os.geteuid() != 0:
        give_up("these tests need root, to make network namespaces")
    with Host() as host:
        host.start(tmp_path_factory.mktemp("host"), ca)
        yield host


@pytest.fixture
def host(shared_host):
    shared_host.start_afresh()
    return shared_host


@pytest.fixture(params=["root", "nobody"])
def user(request, host):
    with User(host, request.param) as user:
        yield user


@pytest.fixture
def nobody(host):
    """For what does not depend on who runs it."""
    with User(host, "nobody") as user:
        yield user
