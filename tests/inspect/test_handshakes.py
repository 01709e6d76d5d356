"""Whose TLS is opened, what a refused or distrustful client meets, and what the log says."""

import ssl
import subprocess
from datetime import datetime

import pytest

from egressgate.files.authority import CERTIFICATE_FILE
from tests.support.decision_log import has
from tests.support.marks import serve_only
from tests.support.messages import Reply, connect, request
from tests.support.origins import HELLO, HttpOrigin
from tests.support.policies import API, BLOCKED, OTHER, limited
from tests.support.proxy import Proxy
from tests.support.resolver import fresh_name
from tests.support.resources import descriptors
from tests.support.tls import Authority, client_hello
from tests.support.tools import clean_environment, require
from tests.support.waiting import PATIENCE, wait_until

NOT_ALLOWED = 403, "host_not_allowed"


def get(stream, host=API):
    return Reply(stream.send(request("/", {"Host": host})))


def first_flight(context, host):
    """A real hello, after which the client can leave the handshake unfinished."""
    outgoing = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=host).do_handshake()
    return outgoing.read()


def run(proxy, tmp_path, tool, *arguments):
    env = clean_environment(tmp_path) | {"https_proxy": proxy.url}
    command = [require(tool), *map(str, arguments)]
    return subprocess.run(command, env=env, capture_output=True, timeout=PATIENCE, check=False)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=str)
@pytest.mark.parametrize("offer", [[], ["h2", "http/1.1"], ["unheard-of"]], ids=str)
def test_a_client_that_can_speak_http1_is_served_in_it(proxy, origin, version, offer):
    context = proxy.trust()
    context.maximum_version = version
    context.set_alpn_protocols(offer)
    assert get(proxy.open_tls(origin.authority(), context)).body == HELLO
    tunnel, inner = proxy.log.decisions()
    has(inner, kind="http", method="GET", parent=tunnel["id"], port=origin.port)
    assert origin.dialled() == 1


def test_a_refusal_comes_inside_tls_with_nothing_looked_up_or_dialled(proxy, origin):
    reply = get(proxy.open_tls(origin.authority(BLOCKED)), BLOCKED)
    assert reply.refusal == NOT_ALLOWED
    assert BLOCKED in reply.text
    assert reply.stream.read_to_end() == b""
    (decision,) = proxy.log.records()
    has(decision, decision="deny", kind="connect", host=BLOCKED)
    assert (proxy.lookups(), origin.dialled()) == (set(), 0)


@pytest.mark.parametrize("name", [BLOCKED, API])
def test_no_name_inside_a_refused_tunnel_gets_out(proxy, origin, name):
    context = proxy.trust()
    context.check_hostname = False
    tunnel = proxy.tunnel(origin.authority(BLOCKED))
    tunnel.authority = origin.authority(name)
    assert get(tunnel.secure(context), API).refusal == NOT_ALLOWED
    in_clear = Proxy.ask(proxy, connect(origin.authority(BLOCKED)) + request(origin.url(name)))
    assert Reply(in_clear.stream).refusal == NOT_ALLOWED
    assert (proxy.lookups(), origin.dialled()) == (set(), 0)


def test_a_refusal_is_in_the_log_before_the_handshake_begins(proxy, origin):
    tunnel = proxy.tunnel(origin.authority(BLOCKED))
    assert len(proxy.log.decisions(decision="deny", host=BLOCKED)) == 1
    assert tunnel.send(first_flight(proxy.trust(), BLOCKED)).read_some()
    tunnel.abort()
    assert (proxy.lookups(), origin.dialled()) == (set(), 0)
    assert len(proxy.log.records(host=BLOCKED)) == 1


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=str)
def test_a_python_client_that_distrusts_the_ca_gets_a_hint(proxy, origin, ca, version):
    context = ca.client_context()
    context.maximum_version = version
    with pytest.raises(ssl.SSLCertVerificationError):
        proxy.open_tls(origin.authority(), context)
    close = proxy.log.close_of(kind="connect")
    has(close, error="ca_not_trusted")
    assert "egressgate env" in close["detail"]
    proxy.wait_for_message("does not trust the proxy's CA")


@pytest.mark.parametrize(
    "command", [["curl"], ["wget", "--tries=1", "-O-"], ["git", "ls-remote"]], ids=lambda x: x[0]
)
def test_a_program_that_distrusts_the_ca_gets_a_hint(proxy, origin, tmp_path, command):
    assert run(proxy, tmp_path, *command, origin.url()).returncode
    assert "trust the proxy's CA" in proxy.log.close_of(kind="connect")["detail"]
    assert origin.requests == []


def test_a_client_that_leaves_right_after_the_handshake_gets_a_hint(proxy, origin):
    proxy.open_tls(origin.authority()).close()
    has(proxy.log.close_of(kind="connect"), error="tls_handshake_abandoned")


def test_curl_shows_the_refusal_and_leaves_no_hint(proxy, origin, tmp_path):
    urls = origin.url(), origin.url(BLOCKED)
    curl = run(proxy, tmp_path, "curl", "--cacert", proxy.ca_dir / CERTIFICATE_FILE, *urls)
    assert curl.stdout.startswith(HELLO + f"Host not in allowlist: {BLOCKED}. ".encode())
    has(proxy.log.close_of(kind="connect", host=API), error=None, detail=None)


def test_other_failed_handshakes_are_told_apart(proxy, origin):
    proxy.tunnel(origin.authority(API)).send(client_hello(API)).read_until_cut()  # it has no keys
    has(proxy.log.close_of(host=API), error="tls_handshake_failed", detail=None)
    tunnel = proxy.tunnel(origin.authority(OTHER))
    assert tunnel.send(first_flight(proxy.trust(), OTHER)).read_some()
    tunnel.close()
    has(proxy.log.close_of(host=OTHER), error="tls_handshake_abandoned")


@pytest.mark.parametrize("fault", ["unknown CA", "another name", "expired", "no SAN"])
def test_an_origin_that_cannot_be_verified_is_a_502_that_says_so(proxy, ca, tmp_path, fault):
    context = {
        "unknown CA": lambda: Authority(tmp_path).server_context(API),
        "another name": lambda: ca.server_context(OTHER, "127.0.0.1"),
        "expired": lambda: ca.server_context(API, not_after=datetime(2001, 1, 1)),
        "no SAN": lambda: ca.server_context("a@example.com", common_name=API),
    }[fault]()
    with HttpOrigin(tls=context) as origin:
        reply = proxy.get(origin.url())
        assert (reply.status, reply.phrase) == (502, f"Certificate could not be verified: {API}")
        has(proxy.log.close_of(kind="http"), status=502, error="tls_certificate_error")
        assert origin.everything_received() == b""


def test_the_options_that_choose_what_is_opened(launch, origin, tcp_origin, ca):
    proxy = launch(
        limited(API, "127.0.0.1", "*.cdn.example.com"),
        no_inspect_host=["*.cdn.example.com", OTHER],
        allow_tcp=[tcp_origin.authority(API), tcp_origin.authority(BLOCKED)],
    )
    for host in (API, "127.0.0.1"):
        assert proxy.get(origin.url(host)).body == HELLO

    pinned = fresh_name()
    assert get(proxy.open_tls(origin.authority(pinned), ca.client_context()), pinned).body == HELLO
    assert [x["kind"] for x in proxy.log.decisions(host=pinned)] == ["connect"]
    proxy.tunnel(origin.authority(pinned)).send(client_hello(BLOCKED)).read_until_cut()
    proxy.log.wait_for("decision", reason="host_mismatch")
    assert (
        proxy.open_tls(tcp_origin.authority(), ca.client_context()).send(b"any").read(3) == b"any"
    )

    for authority in (origin.authority(OTHER), tcp_origin.authority(BLOCKED)):
        assert Proxy.ask(proxy, connect(authority)).refusal == NOT_ALLOWED  # not inside


@serve_only
def test_traffic_passes_during_a_flood_of_new_names(proxy, origin):
    kept, hello = proxy.open_tls(origin.authority()), first_flight(proxy.trust(), BLOCKED)
    flood = [proxy.tunnel(origin.authority(fresh_name(BLOCKED))) for _ in range(150)]
    for tunnel in flood:
        tunnel.send(hello)
    assert get(kept).body == HELLO
    assert proxy.get(origin.url(fresh_name())).body == HELLO
    assert all(tunnel.read_some().startswith(b"\x16") for tunnel in flood)


def test_leaving_at_any_step_leaves_no_descriptor_behind(proxy, origin):
    def after_hello(authority):
        return proxy.tunnel(authority).send(first_flight(proxy.trust(), authority.split(":")[0]))

    def in_handshake(authority):
        tunnel = after_hello(authority)
        assert tunnel.read_some()
        return tunnel

    def sending(headers, end):
        return lambda x: proxy.open_tls(x).send(request("/", {"Host": x} | headers, "PUT")[:end])

    steps = [proxy.tunnel, after_hello, in_handshake, proxy.open_tls]
    steps += [sending({}, -2), sending({"Content-Length": 9}, None), sending({}, None)]
    assert proxy.get(origin.url(fresh_name())).body == HELLO  # opens what opens on first use
    before = descriptors(proxy.pid)
    for step in steps:
        for parent in ("cdn.example.com", BLOCKED):
            for leave in ("close", "abort"):
                getattr(step(origin.authority(fresh_name(parent))), leave)()
    proxy.verify()  # this closes the first request's two as well
    wait_until(lambda: descriptors(proxy.pid) <= before - 2, "the descriptors to be given back")
