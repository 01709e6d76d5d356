import io
import os
import zipfile

import pytest

from tests.support.messages import response
from tests.support.policies import API, BLOCKED

WHEEL = "sample-1.0-py3-none-any.whl"


def wheel():
    files = {
        "sample.py": "ANSWER = 42\n",
        "sample-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n",
        "sample-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "sample-1.0.dist-info/RECORD": "",
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def index(request):
    if request.target.endswith(WHEEL):
        return response(wheel())
    return response(f'<a href="/{WHEEL}">{WHEEL}</a>'.encode(), {"Content-Type": "text/html"})


@pytest.fixture
def install(run, registry):
    registry.app = index

    def install(host, **how):
        options = ["--disable-pip-version-check", "--no-cache-dir", "--retries", 0]
        options += ["--index-url", registry.url(host, "/simple/"), "--target", "site"]
        if registry.url().startswith("http:"):
            options += ["--trusted-host", host]
        return run("pip", "install", *options, "sample", env={"PIP_CONFIG_FILE": os.devnull}, **how)

    return install


def test_install(install, tmp_path):
    install(API)
    assert (tmp_path / "site/sample.py").read_text() == "ANSWER = 42\n"


def test_an_unlisted_index_is_refused(install, assert_refused):
    install(BLOCKED, fails=True)
    assert_refused()
