"""compose.yaml as it is shipped, but for leave to dial the mock origins' address."""

import json
import re
from pathlib import Path

import pytest

from tests.containers.container import UNPRIVILEGED, Container
from tests.containers.site import INTERNET
from tests.support.origins import HELLO
from tests.support.policies import API, BLOCKED
from tests.support.tools import require

pytestmark = pytest.mark.timeout(420)  # the first test waits for the build

COMPOSE_FILE = Path(__file__).parents[2] / "compose.yaml"


@pytest.fixture(scope="module")
def services(site, image, base_image, tmp_path_factory):
    override = tmp_path_factory.mktemp("compose") / "override.yaml"
    proxy = {"environment": {"EGRESSGATE_ALLOW_ADDRESS": INTERNET}}
    override.write_text(json.dumps({"services": {"proxy": proxy}}))
    done = site.run(
        *(require("podman-compose"), "--project-name=test", "-f", COMPOSE_FILE, "-f", override),
        *("up", "--detach", "--no-build"),
        env={"PROXY_IMAGE": image, "SANDBOX_IMAGE": base_image},
    )
    # podman-compose exits with 0 even when a container did not start.
    running = site.podman("ps", "--format={{.Names}}").stdout.split()
    assert sorted(running) == ["test_proxy_1", "test_sandbox_1"], done.stdout + done.stderr
    proxy, sandbox = (Container(site, name) for name in sorted(running))
    proxy.wait_for_start()
    return proxy, sandbox


@pytest.fixture
def proxy(services):
    return services[0]


@pytest.fixture
def sandbox(services):
    return services[1]


def test_a_listed_host_is_reached_through_the_proxy(proxy, sandbox, origin, tls_origin, ca):
    assert sandbox.fetch(origin.url(API)) == HELLO.decode()
    assert sandbox.fetch(tls_origin.url(API), ca) == HELLO.decode()
    allowed = {(x["kind"], x["port"]) for x in proxy.records("decision") if x["host"] == API}
    assert allowed >= {("http", origin.port), ("connect", tls_origin.port)}


def test_an_unlisted_host_gets_the_403(site, sandbox, origin, tls_origin, ca):
    refusal = f"Host not in allowlist: {BLOCKED}"
    assert f"403: {refusal}" in sandbox.fetch(origin.url(BLOCKED))
    assert f"403 {refusal}" in sandbox.fetch(tls_origin.url(BLOCKED), ca)
    assert origin.dialled() == tls_origin.dialled() == 0
    assert BLOCKED not in site.dns.asked


def test_there_is_no_way_round_the_proxy(proxy, sandbox, origin):
    assert "unreachable" in sandbox.dial(INTERNET, origin.port)
    assert origin.dialled() == 0
    assert proxy.dial(INTERNET, origin.port) == "connected"
    assert proxy.run("cat", "/proc/sys/net/ipv4/ip_forward").stdout == "0\n"


def test_the_sandbox_cannot_look_up_outside_names(request, site, sandbox):
    packages = site.podman("info", "--format=json").stdout
    aardvark = re.search(r"aardvark-dns[ _-](\d+)\.(\d+)", packages)  # podman 4.3 does not say
    if not aardvark or tuple(map(int, aardvark.groups())) < (1, 11):
        reason = "aardvark-dns before 1.11 forwards queries from internal networks"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=False))
    sandbox.look_up("secret.example.net")
    assert "secret.example.net" not in site.dns.asked


def test_the_proxy_variables_come_in_both_cases(sandbox):
    variables = dict(x.split("=", 1) for x in sandbox.run("env").stdout.splitlines())
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        assert variables[name] == variables[name.upper()]


def test_both_services_are_unprivileged(proxy, sandbox):
    assert proxy.privileges() == sandbox.privileges() == UNPRIVILEGED


def test_the_sandbox_can_run_what_it_writes_at_home(sandbox):
    assert sandbox.run("sh", "-c", "cp /bin/echo ~ && ~/echo ran").stdout == "ran\n"


def test_the_proxy_is_healthy(proxy):
    assert proxy.is_healthy()
