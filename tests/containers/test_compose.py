"""compose.yaml as it is shipped, but for leave to dial the mock origins, and trust in them."""

import json
import re
from pathlib import Path

import pytest

from tests.containers.container import UNPRIVILEGED, Container, write_policy
from tests.containers.site import INTERNET
from tests.env.vaults import credential, write_vault
from tests.support.origins import HELLO
from tests.support.policies import API, BLOCKED, STANDARD
from tests.support.sandbox_env import TRUST_FILES
from tests.support.tools import require
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(420)  # the first test waits for the build

COMPOSE_FILE = Path(__file__).parents[2] / "compose.yaml"
ELSEWHERE = {"INSIDE_SUBNET": "10.31.29.0/24", "PROXY_ADDRESS": "10.31.29.254"}
REMEDY = "podman network create --internal --disable-dns --subnet {} {}_inside"
PLAIN, FULL = "by default", "after the remedy, with a vault"
SECRET = "s3cret-for-the-proxy-alone"
TRUST = "/run/egressgate"


@pytest.fixture(scope="module")
def compose(site, image, base_image, ca, tmp_path_factory):
    override = tmp_path_factory.mktemp("compose") / "override.yaml"
    ca.path.chmod(0o644)
    options = {"EGRESSGATE_ALLOW_ADDRESS": INTERNET, "EGRESSGATE_UPSTREAM_CA": "/origins.pem"}
    proxy = {"environment": options, "volumes": [f"{ca.path}:/origins.pem:ro"]}
    override.write_text(json.dumps({"services": {"proxy": proxy}}))

    def compose(*arguments, project="test", env=None, **how):
        return site.run(
            *(require("podman-compose"), "-p", project, "-f", COMPOSE_FILE, "-f", override),
            *arguments,
            env={"PROXY_IMAGE": image, "SANDBOX_IMAGE": base_image} | (env or {}),
            **how,
        )

    return compose


@pytest.fixture(scope="module")
def with_a_vault(tmp_path_factory):
    policy, secrets = tmp_path_factory.mktemp("policy"), tmp_path_factory.mktemp("secrets") / "env"
    write_policy(policy, STANDARD)
    vault = write_vault(policy, credential("TOKEN", secret_value_env="SOURCE"))
    vault.chmod(0o644)
    secrets.write_text(f"SOURCE={SECRET}\n")
    files = {"POLICY_FILE": "environment.yaml", "VAULT_FILE": vault.name, "SECRETS_FILE": secrets}
    return files | {"POLICY_DIR": policy, "NO_INSPECT_HOSTS": "pinned.example.com"}


@pytest.fixture(scope="module", params=[PLAIN, FULL])
def variant(request):
    return request.param


@pytest.fixture(scope="module")
def services(variant, site, compose, with_a_vault):
    """The second start finds the volumes that the first has left."""
    if variant == FULL:
        site.run(*REMEDY.format(ELSEWHERE["INSIDE_SUBNET"], "test").split())
    choices = ELSEWHERE | with_a_vault if variant == FULL else {}
    done = compose("up", "--detach", "--no-build", env=choices)
    # podman-compose may exit with 0 even when a container did not start.
    running = site.podman("ps", "--format={{.Names}}").stdout.split()
    assert sorted(running) == ["test_proxy_1", "test_sandbox_1"], done.stdout + done.stderr
    proxy, sandbox = (Container(site, name) for name in sorted(running))
    proxy.wait_for_start()
    wait_until(lambda: command_of(site, sandbox), "the command")
    yield proxy, sandbox
    compose("down", "--timeout=0")


def command_of(site, sandbox):
    """The process id of the sandbox's command, once the entrypoint has become it."""
    listing = site.podman("top", sandbox.name, "pid", "args").stdout
    found = re.search(r"^(\d+) +sleep infinity", listing.expandtabs(), re.MULTILINE)
    return found and found[1]


@pytest.fixture
def proxy(services):
    return services[0]


@pytest.fixture
def sandbox(services):
    return services[1]


def test_a_listed_host_is_reached_through_the_proxy(proxy, sandbox, origin, tls_origin):
    assert sandbox.fetch(origin.url(API)) == HELLO.decode()
    assert sandbox.fetch(tls_origin.url(API)) == HELLO.decode()
    allowed = {(x["kind"], x["port"]) for x in proxy.records("decision") if x["host"] == API}
    assert allowed >= {
        ("http", origin.port),
        ("connect", tls_origin.port),
        ("http", tls_origin.port),
    }


def test_an_unlisted_host_gets_the_403(site, sandbox, origin, tls_origin):
    refusal = f"Host not in allowlist: {BLOCKED}"
    assert f"403: {refusal}" in sandbox.fetch(origin.url(BLOCKED))
    assert f"403: {refusal}" in sandbox.fetch(tls_origin.url(BLOCKED))  # and not "tunnel failed"
    assert origin.dialled() == tls_origin.dialled() == 0
    assert BLOCKED not in site.dns.asked


def test_there_is_no_way_round_the_proxy(proxy, sandbox, origin):
    assert "unreachable" in sandbox.dial(INTERNET, origin.port)
    assert origin.dialled() == 0
    assert proxy.dial(INTERNET, origin.port) == "connected"
    assert proxy.run("cat", "/proc/sys/net/ipv4/ip_forward").stdout == "0\n"


def test_no_name_leaks(site, sandbox):
    assert sandbox.look_up("secret.example.net") == ""
    assert "secret.example.net" not in site.dns.asked


def test_the_host_has_no_address_on_the_network(site, sandbox):
    network = sandbox.look_up("proxy").removesuffix("254")
    assert f"inet {network}" not in site.run("ip", "address").stdout


def test_the_sandbox_has_all_that_env_prints(proxy, sandbox, variant):
    arguments = "--proxy=http://proxy:3128", "--out=/tmp/out", f"--mounted-at={TRUST}"
    expected = json.loads(proxy.run("egressgate", "env", "--format=json", *arguments).stdout)
    assert ("TOKEN" in expected) == (variant == FULL)
    assert expected.items() <= sandbox.variables("bash", "-c", "env -0").items()
    expected.pop("TOKEN", None)
    assert expected.items() <= sandbox.variables().items()


def test_the_sandbox_can_read_the_trust_files_and_no_key(sandbox):
    names = sandbox.run("ls", "-A", TRUST).stdout.split()
    assert names == sorted([*TRUST_FILES, "placeholders.sh"])
    assert sandbox.run("grep", "-rE", f"PRIVATE KEY|{SECRET}", TRUST, check=False).returncode == 1
    assert "Read-only" in sandbox.run("touch", f"{TRUST}/new", check=False).stderr
    assert "_ca" not in sandbox.run("cat", "/proc/1/mountinfo").stdout


def test_a_placeholder_reaches_the_command_and_is_swapped(site, sandbox, tls_origin, variant):
    variables = sandbox.variables("cat", f"/proc/{command_of(site, sandbox)}/environ")
    assert SECRET not in str(variables)
    if variant == PLAIN:
        assert "PLACEHOLDER" not in str(variables)
        return
    for shell in ("sh", "bash"):
        assert variables["TOKEN"] in sandbox.run(shell, "-ic", "echo $TOKEN").stdout
    assert sandbox.fetch(tls_origin.url(API), variables["TOKEN"]) == HELLO.decode()
    assert tls_origin.requests[0].headers["x-key"] == SECRET


def test_both_services_are_unprivileged(proxy, sandbox):
    assert proxy.privileges() == sandbox.privileges() == UNPRIVILEGED


def test_the_sandbox_can_run_what_it_writes_at_home(sandbox):
    assert sandbox.run("sh", "-c", "cp /bin/echo ~ && ~/echo ran").stdout == "ran\n"


def test_the_proxy_is_healthy(proxy):
    assert proxy.is_healthy()


@pytest.fixture
def run_alone(site, compose):
    """Run `echo ran` as the sandbox of another project, on a network made beforehand."""

    def run_alone(*network_flags, flags=()):
        subnet = "10.31.30.0/24"
        site.podman("network", "create", *network_flags, "--subnet", subnet, "alone_inside")
        return compose(
            *("run", "--rm", "--no-deps", "-T", *flags, "sandbox", "echo", "ran"),
            project="alone",
            env={"INSIDE_SUBNET": subnet, "PROXY_ADDRESS": "10.31.30.254"},
            check=False,
        )

    yield run_alone
    site.podman("network", "rm", "--force", "alone_inside")


def test_the_sandbox_runs_its_command_where_nothing_resolves(site, run_alone):
    site.podman("volume", "create", "alone_trust", check=False)  # another test may have made it
    folder = site.podman("volume", "inspect", "--format={{.Mountpoint}}", "alone_trust")
    site.run("touch", f"{folder.stdout.strip()}/placeholders.sh")  # as the proxy would
    done = run_alone("--internal", "--disable-dns")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "ran")


def test_the_sandbox_refuses_to_start_where_the_engine_forwards(site, run_alone):
    done = run_alone("--internal")
    if done.returncode == 0 and "example.com" not in site.dns.asked:
        pytest.skip("this engine does not forward queries from internal networks")
    assert done.returncode == 1
    assert "ran" not in done.stdout
    assert "the engine forwards DNS queries" in done.stderr
    assert REMEDY.format("10.31.30.0/24", "alone") in done.stderr.splitlines()


def test_the_sandbox_refuses_to_start_when_it_cannot_check(run_alone):
    done = run_alone("--internal", "--disable-dns", flags=["--volume=/dev/null:/usr/bin/getent"])
    assert done.returncode == 1
    assert "ran" not in done.stdout
    assert "needs a working getent" in done.stderr
