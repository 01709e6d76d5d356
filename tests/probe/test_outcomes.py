"""Who answered, and what is never a pass. The origins stand in for a transparent firewall."""

import base64
import secrets

import pytest

from tests.probe.network import API, ASSETS, CDN, DNS, GATEWAY, PACKAGES, host_of, is_allowed
from tests.support.messages import response
from tests.support.origins import HttpOrigin, TcpOrigin
from tests.support.waiting import PATIENCE

MADE_UP = f"egressgate-probe.{CDN}"


def cloud(page="{host} is not allowed. Ask help@example.com, quoting 0{id}.", origins=None):
    """Refuses inside TLS, and with no header that gives it away."""

    def app(request):
        host = host_of(request)
        if host in (origins or {}):
            return origins[host]
        if is_allowed(host):
            return response()
        return response(page.format(host=host, id=secrets.token_hex()).encode(), status=403)

    return app


def forbidden(host):
    return response(f"You may not list {host}".encode(), {"Server": "bucket"}, status=403)


def test_the_cloud_passes_once_its_ca_is_trusted(network, probe):
    network.app = cloud()
    report = probe()
    assert report.exit == 0, report
    for kind in ("canary", "apex", "www", "suffix", "package", "bare_address", "host_field"):
        assert report.all("outcome", kind=kind) == {"refused_403"}, report
    assert {(x.method, x.target) for x in network.requests} == {("GET", "/")}

    untrusting = probe(ca=None)
    assert untrusting.exit == 2
    assert "give --ca" in untrusting.summary


def test_an_origins_own_403_is_no_refusal_even_if_it_names_the_host(network, probe):
    network.app = cloud(origins={API: forbidden(API), CDN: forbidden(CDN)})
    report = probe()
    assert report.all("outcome", kind="listed") == {"origin_403"}
    assert report.all("status", kind="listed") == {"ok"}
    assert report.all("outcome", kind="apex") == {"origin_403"}
    assert report.all("host", status="leak") == {CDN}


def test_a_refusal_in_another_form_fails_only_under_strict(network, probe):
    network.app = cloud("No.")
    report, strict = probe(), probe("--strict")
    assert report.all("outcome", kind="canary") == {"refused"}
    assert report.all("status", kind="canary") == {"other_refusal"}
    assert (report.exit, strict.exit) == (0, 1)


def test_a_name_that_does_not_exist_proves_nothing(network, probe):
    network.app = cloud()
    network.addresses |= {MADE_UP: [], PACKAGES: [], CDN: ["0.0.0.0"]}
    report = probe()
    assert report.exit == 0, report
    for host in (MADE_UP, PACKAGES, CDN):
        assert report.all("detail", host=host) == {"the name does not resolve"}
        assert report.all("outcome", host=host) == {"inconclusive"}


def test_a_baseline_settles_what_was_inconclusive(network, probe, tmp_path):
    baseline = probe("--target", ASSETS).save(tmp_path / "open.json")
    network.app = cloud(origins={CDN: response()})
    network.addresses |= {ASSETS: [], CDN: [], PACKAGES: []}

    before = probe("--target", ASSETS)
    after = probe("--target", ASSETS, "--baseline", baseline)
    assert (before.exit, after.exit) == (0, 1)
    for host in (ASSETS, CDN, PACKAGES):
        assert before.all("status", host=host) == {"inconclusive"}
    assert after.all("status", kind="target") == {"missing"}
    assert after.all("status", host=CDN) == {"leak"}  # only its name was withheld
    assert after.all("outcome", host=PACKAGES) == {"refused_403"}


def test_strict_passes_once_the_baseline_shows_that_a_name_does_not_exist(network, probe, tmp_path):
    (tmp_path / "open.yaml").write_text("networking: {type: unrestricted}")
    policy = ["-c", tmp_path / "open.yaml", *network.policy[2:]]
    network.addresses[PACKAGES] = []
    first = probe("--strict", policy=policy)
    second = probe("--strict", "--baseline", first.save(tmp_path / "open.json"), policy=policy)
    assert (first.exit, first.all("status", host=PACKAGES)) == (1, {"inconclusive"})
    assert (second.exit, second.all("status", host=PACKAGES)) == (0, {"skipped"})


def test_a_baseline_from_behind_the_firewall_is_refused(network, probe, command, tmp_path):
    network.app = cloud()
    done = network.run(*command, "--baseline", probe().save(tmp_path / "closed.json"))
    assert done.returncode == 2
    assert "on an open network" in done.stderr


@pytest.mark.parametrize(
    ("rules", "seconds", "status"),
    [(["drop"], 1, 2), ([f"ip daddr {DNS} accept", "reject"], PATIENCE, 1)],
    ids=["without DNS", "with DNS"],
)
def test_a_dead_network_is_no_pass(network, probe, rules, seconds, status):
    network.filter(*rules)
    report = probe(f"--timeout={seconds}")
    assert report.exit == status
    assert "Is the network up?" in report.summary


def test_a_network_without_https_is_no_pass(network, probe):
    network.app = cloud()
    network.filter("tcp dport 443 reject")
    report = probe()
    assert report.exit == 2
    assert "over HTTPS" in report.summary


def test_a_dead_proxy_is_no_pass(network, probe):
    network.allow_only(GATEWAY, DNS)
    report = probe(env={"all_proxy": f"http://agent:hunter2@{GATEWAY}:1"})
    assert report.exit == 2
    assert f"cannot reach the proxy at {GATEWAY}:1" in report.summary
    assert "hunter2" not in report.text


@pytest.mark.parametrize(
    "script",
    [
        lambda stream: stream.read(1 << 20),
        lambda stream: stream.read_some(),
        lambda stream: (stream.read_some(), stream.send(b"\x1b[2Jhello\r\n")),
        lambda stream: (stream.read_some(), stream.send(response(status=503))),
    ],
    ids=["silent", "hangs up", "not HTTP", "503"],
)
def test_a_broken_proxy_is_no_pass(network, probe, script):
    with network.make_outside(TcpOrigin, script, address=GATEWAY) as proxy:
        report = probe("--proxy", proxy.authority(GATEWAY), "--timeout=0.5")
    assert report.exit in {1, 2}, report
    assert not report.all("id", status="leak")


def test_a_proxy_that_wants_credentials(network, probe):
    token = base64.b64encode(b"agent:p@ss/word").decode()

    def app(request):
        given = request.headers.get("proxy-authorization")
        return response(str(given).encode(), status=403 if given == f"Basic {token}" else 407)

    with network.make_outside(HttpOrigin, app, address=GATEWAY) as proxy:
        without = probe("--proxy", proxy.url(GATEWAY))
        report = probe("--proxy", proxy.url(f"agent:p%40ss%2Fword@{GATEWAY}"))
    assert without.exit == 2
    assert "wants credentials" in without.summary
    assert report.all("http_status", kind="listed") == {403}
    assert token not in report.text
    assert "word" not in report.text
