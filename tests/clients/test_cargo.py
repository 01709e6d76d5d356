import hashlib
import json
import os
from pathlib import Path

import pytest

from tests.clients.archives import tar_gz
from tests.clients.routes import REFUSAL, opened_only
from tests.support.origins import serve_files
from tests.support.policies import API, BLOCKED

pytestmark = opened_only

SOURCE = "pub const ANSWER: u8 = 42;\n"
MANIFEST = '[package]\nname = "{}"\nversion = "1.0.0"\n[lib]\npath = "lib.rs"\n'
CRATE = tar_gz(
    {"sample-1.0.0/Cargo.toml": MANIFEST.format("sample"), "sample-1.0.0/lib.rs": SOURCE}
)
RELEASE = {"name": "sample", "vers": "1.0.0", "deps": [], "features": {}}
# If cargo is rustup's, it must find its toolchain from a home of the test's.
RUSTUP = {"RUSTUP_HOME": os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup")}


@pytest.fixture
def fetch(run, registry, tmp_path):
    index = {
        "/config.json": {"dl": registry.url(path="/crates")},
        "/sa/mp/sample": RELEASE | {"cksum": hashlib.sha256(CRATE).hexdigest()},
    }
    files = {path: json.dumps(value).encode() for path, value in index.items()}
    registry.app = serve_files(files | {"/crates/sample/1.0.0/download": CRATE})
    dependency = '[dependencies]\nsample = { version = "1", registry = "mock" }\n'
    (tmp_path / "Cargo.toml").write_text(MANIFEST.format("app") + dependency)
    (tmp_path / "lib.rs").touch()

    def fetch(host, **how):
        setting = f'registries.mock.index="sparse+{registry.url(host)}"'
        return run("cargo", "fetch", "--config", setting, env=RUSTUP, **how)

    return fetch


def test_fetch(fetch, tmp_path):
    fetch(API)
    [source] = tmp_path.glob(".cargo/registry/src/*/sample-1.0.0/lib.rs")
    assert source.read_text() == SOURCE


def test_an_unlisted_registry_is_refused_by_name(fetch, assert_refused):
    assert REFUSAL in fetch(BLOCKED, fails=True)
    assert_refused()
