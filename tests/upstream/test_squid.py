"""Every path, through real Squid. The origins can be found in no other way."""

import os
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from urllib.parse import quote

import httpx
import pytest

from tests.fleet.site import ask
from tests.support.http2_peers import Http2Origin
from tests.support.messages import CHUNKED, LAST_CHUNK, chunk, request, response
from tests.support.origins import HELLO, HttpOrigin, TcpOrigin, echo
from tests.support.policies import API, BLOCKED, OTHER
from tests.support.ports import reserved_port
from tests.support.proxy import echoes
from tests.support.tools import clean_environment, give_up, require
from tests.upstream.login import LOGIN, PASSWORD, USER, assert_no_login
from tests.upstream.squid import BEHIND, FORBIDDEN, squid

CORPORATE = "proxy.example.com"


@pytest.fixture(scope="module")
def squid_port():
    with squid() as port:
        yield port


@pytest.fixture(scope="module")
def ssh():
    with TcpOrigin(lambda stream: echo(stream.send(b"SSH-2.0\r\n")), address=BEHIND) as origin:
        yield origin


@pytest.fixture(scope="module")
def shared_proxy(start_proxy, squid_port, ssh, ca):
    """It opens the TLS of API, and relays that of OTHER."""
    options = {
        "upstream_proxy": f"http://{USER}:{quote(PASSWORD, safe='')}@{CORPORATE}:{squid_port}",
        "no_inspect_host": [OTHER, FORBIDDEN],
        "allow_tcp": ssh.authority(API),
        "upstream_ca": ca.path,
        "opened": True,
    }
    with ExitStack() as stack:
        yield cache(lambda way, _: start_proxy(stack, way, **options))


@pytest.fixture
def proxy(proxy):
    yield proxy
    assert proxy.lookups() <= {CORPORATE}
    assert_no_login(proxy.log.read().decode() + proxy.process.output)


@pytest.fixture
def origin():
    with HttpOrigin(address=BEHIND) as origin:
        yield origin


@pytest.fixture
def tls_origin(ca):
    with HttpOrigin(address=BEHIND, tls=ca.server_context(API, OTHER)) as origin:
        yield origin


@pytest.fixture
def client(proxy):
    with httpx.Client(proxy=proxy.url, verify=proxy.trust(), trust_env=False) as client:
        yield client


def assert_served(origin, count):
    assert len(origin.requests) == count
    assert_no_login(repr(origin.requests))


def test_plain_requests(client, origin):
    for host in (API, OTHER, API):
        reply = client.post(origin.url(host, "/a%2fb?c"), content=iter([b"up", b"load"]))
        assert reply.content == HELLO
        assert "squid" in reply.headers["via"]
    assert {(x.target, x.body) for x in origin.requests} == {("/a%2fb?c", b"upload")}
    assert_served(origin, 3)


def test_relayed_tls(proxy, ca, tls_origin):
    tunnel = proxy.open_tls(tls_origin.authority(OTHER), ca.client_context())
    assert ask(tunnel, tls_origin.url(OTHER)).body == HELLO
    assert_served(tls_origin, 1)


def test_http_in_a_tunnel(proxy, origin):
    tunnel = proxy.tunnel(origin.authority()).send(b"")  # so that the client starts no TLS
    assert [ask(tunnel, origin.url()).body for _ in range(2)] == [HELLO, HELLO]
    assert_served(origin, 2)


def test_opened_tls_even_when_the_origin_hangs_up(client, tls_origin):
    tls_origin.app = lambda _: response(HELLO, {"Connection": "close"})
    assert [client.get(tls_origin.url()).content for _ in range(2)] == [HELLO, HELLO]
    assert_served(tls_origin, 2)


def test_http2(proxy, ca, monkeypatch):
    monkeypatch.setitem(TcpOrigin.__init__.__kwdefaults__, "address", BEHIND)
    with Http2Origin(ca) as origin:
        client, server = origin.pair(proxy)
        server.reply(1, HELLO)
        assert (client.fields(1)[":status"], client.body(1)) == ("200", HELLO)
    assert_no_login(repr(server.asked))


def test_an_https_url_goes_in_tls_of_our_own(proxy, tls_origin):
    stream = proxy.dial().send(b"")
    assert ask(stream, tls_origin.url()).body == HELLO
    assert "via" not in tls_origin.requests[0].headers
    assert_served(tls_origin, 1)


def test_another_protocol_whose_server_speaks_first(proxy, ssh):
    tunnel = proxy.tunnel(ssh.authority(API))
    assert tunnel.read_until(b"\r\n") == b"SSH-2.0"
    assert echoes(tunnel)


def test_the_policy_still_decides(client, origin):
    assert client.get(origin.url(BLOCKED)).headers["x-deny-reason"] == "host_not_allowed"


def test_squid_s_own_pages_do_not_show_the_login(proxy, client, origin):
    with reserved_port() as port:
        replies = [
            client.get(f"http://{API}:{port}/"),
            client.get(origin.url(FORBIDDEN)),
            client.request("TRACE", origin.url(), headers={"Max-Forwards": "0"}),
        ]
    assert [x.status_code for x in replies] == [503, 403, 200]
    for reply in replies:
        assert_no_login(f"{reply.headers} {reply.text}")
    assert proxy.connect(origin.authority(FORBIDDEN)).status == 502
    proxy.log.wait_for("close", error="upstream_proxy_refused")


def test_run_chains_too_and_hides_the_login(squid_port, origin, tls_origin, ca, tmp_path):
    """The second curl ignores the proxy variables."""
    require("curl")
    if sys.platform != "linux" or os.geteuid() != 0:
        give_up("only root on Linux is sure to be allowed namespaces")
    upstream = f"http://{USER}:{PASSWORD}@127.0.0.1:{squid_port}"
    log = tmp_path / "decisions.jsonl"
    script = f"""
        curl -sS {tls_origin.url()} {origin.url()} {origin.url(BLOCKED)}
        curl -sS --noproxy '*' {origin.url()}
        cat /proc/[0-9]*/cmdline; env
    """
    command = [require("egressgate"), "run", "--upstream-proxy", upstream, "--upstream-ca", ca.path]
    command += ["--allow-host", API, "--allow-tcp", origin.authority(), "--log", log]
    told = dict.fromkeys(["https_proxy", "ALL_PROXY", "ftp_proxy"], upstream) | {
        "CORPORATE_PROXY": upstream.replace(PASSWORD, quote(PASSWORD, safe="")),
        "TOOL_OPTIONS": f"-Dpassword={PASSWORD}",
        "FIELD": f"Basic {LOGIN}",
    }
    said = subprocess.check_output(
        [*command, "--", "sh", "-c", script],
        cwd=tmp_path,
        env=clean_environment(tmp_path) | told,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=60,
    )
    assert said.count(HELLO.decode()) == 3, said
    assert f"Host not in allowlist: {BLOCKED}" in said
    assert_served(tls_origin, 1)
    assert_served(origin, 2)
    assert_no_login(said + log.read_text())


def test_a_wrong_password_is_a_502_and_no_challenge(launch, squid_port, origin):
    variable = {"EGRESSGATE_UPSTREAM_PROXY": f"{USER}:not-this-one@127.0.0.1:{squid_port}\n"}
    proxy = launch(env=variable)
    upload = request(origin.url(), CHUNKED, "POST") + chunk(b"data") + LAST_CHUNK
    for reply in (proxy.get(origin.url()), proxy.ask(upload), proxy.connect(origin.authority())):
        assert (reply.status, reply.headers.get("proxy-authenticate")) == (502, None)
        assert "wants other credentials" in reply.text
    proxy.log.wait_for_closes()
    assert len(proxy.log.records("close", error="upstream_proxy_login_failed")) == 3
    assert "not-this-one" not in proxy.process.output + proxy.log.read().decode()
    assert origin.dialled() == 0
