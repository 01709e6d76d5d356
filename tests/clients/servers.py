"""What an origin serves to git, pip and npm."""

import io
import json
import subprocess
import zipfile
from email import message_from_bytes

from tests.clients.archives import tar_gz
from tests.support.messages import response
from tests.support.tools import clean_environment, require

NO_SYSTEM_CONFIG = {"GIT_CONFIG_NOSYSTEM": "1"}
WHEEL = "sample-1.0-py3-none-any.whl"
NPM_MANIFEST = {"name": "@scope/sample", "version": "1.0.0"}


def smart_http(root):
    """An app that serves the repositories under `root` through git's own CGI program."""

    def app(request):
        path, _, query = request.target.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": str(root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "tester",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        }
        output = subprocess.check_output(
            [require("git"), "http-backend"],
            input=request.body,
            env=clean_environment(root) | NO_SYSTEM_CONFIG | variables,
        )
        head, _, body = output.partition(b"\r\n\r\n")
        return response(body, dict(message_from_bytes(head)))

    return app


def _wheel():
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


def pip_index(request):
    if request.target.endswith(WHEEL):
        return response(_wheel())
    return response(f'<a href="/{WHEEL}">{WHEEL}</a>'.encode(), {"Content-Type": "text/html"})


def npm_files(url):
    """The paths and bodies of a registry at `url`, which ends with a slash."""
    release = NPM_MANIFEST | {"dist": {"tarball": f"{url}sample.tgz"}}
    listing = NPM_MANIFEST | {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": release}}
    return {
        "/@scope%2fsample": json.dumps(listing).encode(),
        "/sample.tgz": tar_gz({"package/package.json": json.dumps(NPM_MANIFEST)}),
    }
