"""The image, run with the flags that docs/containers.md gives."""

import pytest

from tests.containers.container import UNPRIVILEGED, Container, write_policy
from tests.containers.site import INTERNET
from tests.support.origins import HELLO
from tests.support.policies import API, OTHER, limited
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(420)  # the first test waits for the build

HARDENED = ("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges")
THROUGH_ITSELF = {"http_proxy": "http://127.0.0.1:3128"}


@pytest.fixture
def start(site, image):
    def start(*flags, arguments=()):
        flags += ("--read-only-tmpfs=false", f"--env=EGRESSGATE_ALLOW_ADDRESS={INTERNET}")
        name = site.podman("run", "--detach", *HARDENED, *flags, image, *arguments).stdout
        proxy = Container(site, name.strip())
        proxy.wait_for_start()
        return proxy

    yield start
    site.podman("rm", "--all", "--force", "--time=0")


def test_by_default_it_is_unprivileged_and_refuses_everything(start, origin):
    proxy = start()
    assert proxy.privileges() == UNPRIVILEGED
    assert "403: Host not in allowlist" in proxy.fetch(origin.url(), env=THROUGH_ITSELF)
    assert origin.dialled() == 0
    [decision] = wait_until(lambda: proxy.records("decision"), "the record")
    assert (decision["environment"], decision["reason"]) == ("deny-all", "host_not_allowed")


@pytest.mark.parametrize(
    "flags",
    [[], ["--env=EGRESSGATE_LISTEN=0.0.0.0:8080", "--env=EGRESSGATE_ALLOW_CLIENT=192.0.2.0/24"]],
    ids=["defaults", "another port, and loopback is no client"],
)
def test_the_health_check_passes_and_leaves_no_trace(site, start, flags):
    proxy = start(*flags)
    said = proxy.logs().stderr
    assert proxy.is_healthy()
    site.podman("stop", proxy.name)
    assert [record["event"] for record in proxy.records()] == ["policy"]
    assert proxy.logs().stderr == said


def test_the_health_check_fails_when_nothing_listens_there(start):
    assert not start(arguments=["serve", "--listen=127.0.0.1:8080"]).is_healthy()


def test_a_mounted_policy_is_reloaded_after_a_rename(start, origin, tmp_path):
    write_policy(tmp_path, limited(API))
    proxy = start(f"--volume={tmp_path}:/etc/egressgate:ro")
    assert proxy.fetch(origin.url(API), env=THROUGH_ITSELF) == HELLO.decode()
    write_policy(tmp_path, limited(OTHER))
    wait_until(lambda: len(proxy.records("policy")) == 2, "the reload")
    assert "403" in proxy.fetch(origin.url(API), env=THROUGH_ITSELF)
    assert proxy.fetch(origin.url(OTHER), env=THROUGH_ITSELF) == HELLO.decode()


def test_the_ca_is_kept_in_a_volume(site, start, image):
    volume = "--volume=ca:/var/lib/egressgate/ca"
    proxy = start(volume, "--env=EGRESSGATE_INSPECT=1")
    certificate = proxy.run("cat", "/var/lib/egressgate/ca/egressgate-ca-cert.pem").stdout
    out = "/var/lib/egressgate/trust"
    site.podman("run", *HARDENED, volume, f"--volume=trust:{out}", image, "env", f"--out={out}")
    folder = site.podman("volume", "inspect", "--format={{.Mountpoint}}", "trust").stdout.strip()
    assert site.run("cat", f"{folder}/ca.pem").stdout == certificate


def test_it_stops_cleanly_as_process_1(site, start):
    proxy = start()
    site.podman("stop", proxy.name)
    assert proxy.state()["ExitCode"] == 0
    assert "Traceback" not in proxy.logs().stderr


def test_start_up_compiles_no_module(start):
    said = start("--env=PYTHONVERBOSE=1").logs().stderr
    loaded = [x for x in said.splitlines() if x.startswith("# code object from")]
    assert loaded
    assert [x for x in loaded if ".pyc" not in x] == []
