"""Real clients reach a listed host and get the 403 for another, with or without the variables."""

import subprocess

import pytest

from tests.clients.java import FETCH, QUICK_START
from tests.clients.servers import npm_files, pip_index, smart_http
from tests.probe.network import API, host_of
from tests.run.host import INSIDE, NO_PROXY
from tests.support.messages import response
from tests.support.policies import BLOCKED
from tests.support.tools import require

URLS = f"http://{API}/ https://{API}/ http://{BLOCKED}/ https://{BLOCKED}/"
JAVA = f"java {' '.join(QUICK_START)} -cp . Fetch"
PIP = "pip install --isolated --disable-pip-version-check --no-cache-dir --retries 0 sample"
NPM = "npm install --no-audit --no-fund --no-update-notifier --fetch-retries=0 --globalconfig none"

SCRIPT = f"""
mkdir "$way"; cd "$way"; cp ../Fetch.class .; echo {{}} >package.json
for url in {URLS}; do curl -sS -o /dev/null -w 'curl %{{http_code}}\\n' $url; done
node {INSIDE}/fetch.js {URLS}
{JAVA} {URLS} | sed -nE 's/^([0-9]+) .*/java \\1/p'
{PIP} -q --target site --index-url https://{API}/simple/
fails {PIP} -vv --target site --index-url https://{BLOCKED}/simple/ >pip.txt 2>&1
{NPM} --cache cache --registry https://{API} @scope/sample >/dev/null
fails {NPM} --cache cache --registry https://{BLOCKED} other 2>npm.txt
git clone -q https://{API}/remote.git
fails git clone https://{BLOCKED}/other.git 2>git.txt
"""


@pytest.fixture(scope="session")
def java_class(tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")
    quick = "-J-XX:TieredStopAtLevel=1"
    subprocess.run([require("javac"), quick, "-d", folder, FETCH], check=True)
    return (folder / "Fetch.class").read_bytes()


def registries(folder):
    subprocess.run([require("git"), "init", "-q", "--bare", folder / "remote.git"], check=True)
    files = npm_files(f"https://{API}/")

    def app(request):
        if request.target in files:
            return response(files[request.target])
        return (smart_http(folder) if ".git/" in request.target else pip_index)(request)

    return app


@pytest.mark.timeout(300)
def test_each_client_with_and_without_the_variables(user, host, java_class, tmp_path):
    for program in ("node", "npm", "java", "pip"):
        require(program)
    host.app = registries(tmp_path)
    (user.home / "Fetch.class").write_bytes(java_class)
    # Node has its own roots. The others find the CA in the system's bundles too.
    unaware = f"{NO_PROXY}unset JAVA_TOOL_OPTIONS SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO"
    done = user.shell(f"(way=asked\n{SCRIPT})\n{unaware}\nway=caught\n{SCRIPT}")

    expected = [f"{x} {y}" for x in ("curl", "node") for y in (200, 200, 403, 403)]
    expected += ["java 200"] * 4 + ["java 403"] * 4  # it has two clients
    assert done.out.splitlines() == expected * 2
    for way in ("asked", "caught"):
        folder = user.home / way
        assert (folder / "site/sample.py").exists()
        assert (folder / "node_modules/@scope/sample/package.json").exists()
        assert (folder / "remote/.git").exists()
        for client in ("pip", "npm", "git"):
            said = (folder / f"{client}.txt").read_text()
            assert "403" in said
            assert f"Host not in allowlist: {BLOCKED}" in said
    assert {host_of(x) for x in host.requests} == set(host.lookups) == {API}
    kinds = {x["kind"] for x in user.log.decisions(host=BLOCKED)}
    assert kinds == {
        "connect",
        "http",
        "tls",
        "dns",
    }
    assert done.err.count(f"egressgate: refused {BLOCKED}") == 1
