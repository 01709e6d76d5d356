import getpass
import hashlib
import os
from pathlib import Path

import pytest

from tests.clients.routes import REFUSAL
from tests.support.origins import serve_files
from tests.support.policies import API, BLOCKED

PACKAGE = b"apt checks only the size and the hash of what it downloads\n"
INDEX = f"""\
Package: sample
Version: 1.0
Architecture: all
Filename: ./sample_1.0_all.deb
Size: {len(PACKAGE)}
SHA256: {hashlib.sha256(PACKAGE).hexdigest()}
Description: a sample
""".encode()
RELEASE = f"""\
Date: Wed, 01 Jan 2020 00:00:00 UTC
SHA256:
 {hashlib.sha256(INDEX).hexdigest()} {len(INDEX)} Packages
""".encode()


@pytest.fixture
def apt(run, registry, variables, tmp_path):
    """apt-get with a root of its own, so that it reads and writes nothing of the system's."""
    files = {"/./Release": RELEASE, "/./Packages": INDEX, "/./sample_1.0_all.deb": PACKAGE}
    registry.app = serve_files(files)
    for directory in ("etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/apt/lists/partial"):
        (tmp_path / directory).mkdir(parents=True)
    settings = {
        "Dir": tmp_path,
        "Dir::State::status": os.devnull,
        "Dir::Cache::pkgcache": "",
        "Dir::Cache::srcpkgcache": "",
        "APT::Sandbox::User": getpass.getuser(),
        "APT::Update::Error-Mode": "any",
        "Acquire::EnableSrvRecords": "false",
        "Acquire::Retries": 0,
    }
    config = tmp_path / "apt.conf"
    ours = "".join(f'{name} "{value}";\n' for name, value in settings.items())
    config.write_text(Path(variables["APT_CONFIG"]).read_text() + ours)

    def apt(host, *arguments, **how):
        source = f"deb [trusted=yes] {registry.url(host)} ./\n"
        (tmp_path / "etc/apt/sources.list").write_text(source)
        return run("apt-get", *arguments, env={"APT_CONFIG": str(config)}, **how)

    return apt


def test_update_and_download(apt, tmp_path):
    apt(API, "update")
    apt(API, "download", "sample")
    assert (tmp_path / "sample_1.0_all.deb").read_bytes() == PACKAGE


def test_an_unlisted_mirror_is_refused_by_name(apt, assert_refused):
    assert REFUSAL in apt(BLOCKED, "update", fails=True)
    assert_refused()
