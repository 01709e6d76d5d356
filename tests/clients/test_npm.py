import json

import pytest

from tests.clients.archives import tar_gz
from tests.clients.routes import REFUSAL
from tests.support.origins import serve_files
from tests.support.policies import API, BLOCKED

MANIFEST = {"name": "@scope/sample", "version": "1.0.0"}


def tarball():
    return tar_gz({"package/package.json": json.dumps(MANIFEST)})


@pytest.fixture
def install(run, registry, tmp_path):
    release = MANIFEST | {"dist": {"tarball": registry.url(path="/sample.tgz")}}
    listing = MANIFEST | {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
    files = {"/@scope%2fsample": json.dumps(listing).encode(), "/sample.tgz": tarball()}
    registry.app = serve_files(files)
    (tmp_path / "package.json").write_text("{}")

    def install(host, **how):
        options = ["--no-audit", "--no-fund", "--no-update-notifier", "--fetch-retries=0"]
        options += ["--globalconfig", tmp_path / "none", "--registry", registry.url(host)]
        return run("npm", "install", *options, "@scope/sample", **how)

    return install


def test_install(install, tmp_path):
    install(API)
    installed = tmp_path / "node_modules/@scope/sample/package.json"
    assert json.loads(installed.read_text()) == MANIFEST


def test_an_unlisted_registry_is_refused_by_name(install, assert_refused):
    assert REFUSAL in install(BLOCKED, fails=True)
    assert_refused()
