"""These tests need root, podman, and a local base image named in EGRESSGATE_TEST_BASE_IMAGE."""

import os
from pathlib import Path

import pytest

from tests.containers.site import CONTAINERS_CONF, Site, run
from tests.install.once import once
from tests.support.policies import API, BLOCKED
from tests.support.tools import give_up, require

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def base_image():
    name = os.environ.get("EGRESSGATE_TEST_BASE_IMAGE")
    if not name:
        give_up("EGRESSGATE_TEST_BASE_IMAGE is not set: see docs/containers.md")
    if os.geteuid() != 0:
        give_up("the container tests need root")
    for program in ("podman", "runc", "unshare", "nsenter", "ip"):
        require(program)
    if run("podman", "image", "exists", name, check=False).returncode:
        give_up(f"podman has no image {name}")
    return name


@pytest.fixture(scope="session")
def image(base_image, tmp_path_factory):
    def build(directory):
        conf = directory / "containers.conf"
        conf.write_text(CONTAINERS_CONF.format(directory=directory))
        run(
            *("podman", "build", "--format=docker", "--pull=never", "--network=host"),
            *(f"--build-arg=BASE={base_image}", f"--iidfile={directory / 'id'}"),
            *("--tag=localhost/egressgate:test", ROOT),
            env=os.environ | {"CONTAINERS_CONF": str(conf)},
        )
        return (directory / "id").read_text().removeprefix("sha256:")

    return once(tmp_path_factory, "image", build)


@pytest.fixture(scope="module")
def site(image, tmp_path_factory):
    with Site() as site:
        site.start(tmp_path_factory.mktemp("site"))
        yield site


@pytest.fixture
def origin(site):
    with site.origin() as origin:
        yield origin


@pytest.fixture
def tls_origin(site, ca):
    with site.origin(tls=ca.server_context(API, BLOCKED)) as origin:
        yield origin
