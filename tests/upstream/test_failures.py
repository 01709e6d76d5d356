"""Whatever the upstream proxy does, nothing goes direct. The origins here could be reached."""

from contextlib import ExitStack
from functools import cache
from urllib.parse import quote

import pytest

from tests.support.messages import Request, request, response
from tests.support.origins import TcpOrigin, echo
from tests.support.policies import API, UNRESTRICTED
from tests.support.ports import reserved_port
from tests.support.proxy import echoes
from tests.support.waiting import wait_until
from tests.upstream.login import LOGIN, PASSWORD, USER, assert_no_login

TCP_PORT = 22


@pytest.fixture(scope="module")
def upstream():
    with TcpOrigin() as upstream:
        yield upstream


@pytest.fixture(scope="module")
def shared_proxy(start_proxy, upstream):
    url = f"{USER}:{PASSWORD}@127.0.0.1:{upstream.port}"
    options = {"upstream_proxy": url, "allow_tcp": f"{API}:{TCP_PORT}"}
    with ExitStack() as stack:
        yield cache(lambda way, _: start_proxy(stack, way, UNRESTRICTED, **options))


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (b"HTTP/1.1 407 Who?\r\n\r\n", "upstream_proxy_login_failed"),
        (b"HTTP/1.0 403 No\r\n\r\nan internal page", "upstream_proxy_refused"),
        (b"HTTP/1.1 503 Down\r\n\r\n", "upstream_proxy_failed"),
        (b"HTTP/1.1 200 Cut sh", "upstream_proxy_failed"),
        (b"SSH-2.0\r\n\r\n", "upstream_proxy_failed"),
        (b"HTTP/1.1 200 OK\r\nX: " + b"x" * 200_000, "upstream_proxy_failed"),
    ],
    ids=["407", "403", "503", "cut", "not HTTP", "endless"],
)
def test_a_tunnel_that_is_not_granted_is_a_502(proxy, upstream, tls_origin, answer, error):
    upstream.script = lambda stream: Request(stream).stream.send(answer)
    for reply in (proxy.connect(tls_origin.authority()), proxy.get(tls_origin.url())):
        assert reply.refusal == (502, None)
        assert "internal page" not in reply.text
    proxy.log.wait_for_closes()
    assert [x["error"] for x in proxy.log.records("close")] == [error, error]
    assert tls_origin.dialled() == 0


def test_bytes_right_behind_the_grant_reach_the_client(proxy, upstream):
    asked = []

    def grant(stream):
        asked.append(Request(stream))
        for piece in (b"HTTP/1.0 200 OK\r", b"\n\r", b"\nbanner"):
            stream.send(piece)
        echo(stream)

    upstream.script = grant
    tunnel = proxy.tunnel(f"{API}:{TCP_PORT}")
    assert tunnel.read(6) == b"banner"
    assert echoes(tunnel)
    assert asked[0].target == f"{API}:{TCP_PORT}"
    assert asked[0].headers == {"host": asked[0].target, "proxy-authorization": f"Basic {LOGIN}"}
    assert proxy.lookups() == set()


@pytest.mark.parametrize(("method", "status"), [("GET", 503), ("TRACE", 200)])
def test_a_page_that_quotes_our_login_reaches_the_sandbox_without_it(
    proxy, upstream, origin, method, status
):
    def quote_it(stream):
        login = Request(stream).headers["proxy-authorization"]
        stream.send(response(f"{login} {quote(login)}".encode(), {"X-Got": login}, status))

    upstream.script = quote_it
    reply = proxy.ask(request(origin.url(), {"Proxy-Authorization": "Basic YTpi"}, method))
    assert (reply.status, reply.text.count("REDACTED")) == (status, 2)
    assert_no_login(f"{reply} {reply.text}")
    assert origin.dialled() == 0


def test_a_refused_address_is_not_asked_of_the_upstream(proxy, upstream):
    dialled = upstream.dialled()
    for reply in (proxy.get("http://127.0.0.2/"), proxy.connect("127.0.0.2:443")):
        assert reply.refusal == (403, "private_dest_ip")
    assert upstream.dialled() == dialled


def test_an_upstream_that_cannot_be_found_or_reached(launch, origin, tls_origin):
    def assert_unreachable():
        for reply in (
            proxy.get(origin.url()),
            proxy.get(tls_origin.url()),
            proxy.connect(origin.authority()),
        ):
            assert (reply.status, reply.phrase) == (502, f"Upstream proxy is unreachable: {API}")

    with reserved_port() as port:
        proxy = launch(upstream_proxy=f"http://proxy.example.com:{port}")
        proxy.dns.answer("proxy.example.com", "127.0.0.1", ttl=1)
        assert_unreachable()
        proxy.dns.fail("proxy.example.com", "SERVFAIL")
        proxy.dns.forget_queries()
        wait_until(lambda: assert_unreachable() or proxy.dns.asked(), "a second lookup")
    assert origin.dialled() == tls_origin.dialled() == 0
    assert API not in proxy.lookups()
