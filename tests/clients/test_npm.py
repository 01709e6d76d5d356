import json

import pytest

from tests.clients.routes import REFUSAL
from tests.clients.servers import NPM_MANIFEST, npm_files
from tests.support.origins import serve_files
from tests.support.policies import API, BLOCKED


@pytest.fixture
def install(run, registry, tmp_path):
    registry.app = serve_files(npm_files(registry.url()))
    (tmp_path / "package.json").write_text("{}")

    def install(host, **how):
        options = ["--no-audit", "--no-fund", "--no-update-notifier", "--fetch-retries=0"]
        options += ["--globalconfig", tmp_path / "none", "--registry", registry.url(host)]
        return run("npm", "install", *options, "@scope/sample", **how)

    return install


def test_install(install, tmp_path):
    install(API)
    installed = tmp_path / "node_modules/@scope/sample/package.json"
    assert json.loads(installed.read_text()) == NPM_MANIFEST


def test_an_unlisted_registry_is_refused_by_name(install, assert_refused):
    assert REFUSAL in install(BLOCKED, fails=True)
    assert_refused()
