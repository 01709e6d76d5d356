"""Plain requests that must not get out, and what their sender is told."""

import pytest

from tests.support import messages
from tests.support.messages import CHUNKED, LAST_CHUNK, Reply, chunk
from tests.support.origins import HELLO
from tests.support.policies import API, BLOCKED, OTHER

TWO_MB = bytes(2_000_000)


@pytest.mark.parametrize("spelling", [BLOCKED, "Blocked.Example.NET."])
def test_the_403_names_the_host_wherever_a_client_might_look(proxy, origin, spelling):
    for reply in (proxy.get(origin.url(spelling)), proxy.connect(origin.authority(spelling))):
        assert reply.start_line == f"HTTP/1.1 403 Host not in allowlist: {BLOCKED}"
        assert reply.headers["content-type"] == "text/plain; charset=utf-8"
        assert reply.headers["x-deny-reason"] == "host_not_allowed"
        assert reply.headers["x-denied-host"] == BLOCKED
        assert reply.headers["proxy-status"] == "egressgate; error=http_request_denied"
        assert reply.text.startswith(f"Host not in allowlist: {BLOCKED}. ")
        assert "allowed_hosts" in reply.text


def test_a_listed_host_header_does_not_excuse_an_unlisted_url(proxy, origin):
    assert proxy.get(origin.url(BLOCKED), {"Host": origin.authority(API)}).status == 403
    assert proxy.lookups() == set()
    assert origin.dialled() == 0


@pytest.mark.parametrize("host", [BLOCKED, OTHER])
def test_the_host_header_must_agree_with_the_url(proxy, origin, host):
    reply = proxy.get(origin.url(API), {"Host": origin.authority(host)})
    assert reply.refusal == (403, "host_mismatch")
    proxy.log.wait_for("decision", decision="deny", reason="host_mismatch", host=host)
    assert host not in proxy.lookups()
    assert proxy.kept_it_from(origin)


@pytest.mark.parametrize(
    ("headers", "body"),
    [({}, TWO_MB), (CHUNKED, chunk(TWO_MB) + LAST_CHUNK)],
    ids=["sized", "chunked"],
)
def test_a_refused_upload_reads_its_403_without_a_reset(proxy, origin, headers, body):
    reply = proxy.ask(messages.request(origin.url(BLOCKED), headers, "POST", body))
    assert reply.refusal == (403, "host_not_allowed")
    assert BLOCKED in reply.text
    assert origin.dialled() == 0


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Length": 5, "Transfer-Encoding": "chunked"},
        {"Content-Length": [5, 6]},
        {"Host": [API, BLOCKED]},
        {"Host": [BLOCKED, API]},
        {"Host": [API, API]},
    ],
    ids=str,
)
def test_an_ambiguous_request_is_a_400(proxy, origin, headers):
    assert proxy.ask(messages.request(origin.url(), headers, "POST", LAST_CHUNK)).status == 400
    assert proxy.kept_it_from(origin)


def test_proxy_credentials_never_reach_the_origin(proxy, origin):
    reply = proxy.get(origin.url(), {"Proxy-Authorization": "Basic c2VjcmV0", "X-Kept": "yes"})
    assert reply.body == HELLO
    [request] = origin.requests
    assert request.headers["x-kept"] == "yes"
    assert b"c2VjcmV0" not in request.stream.received


def test_a_redirect_is_passed_on_and_its_unlisted_target_refused(proxy, origin):
    cdn = origin.url("cdn.example.net", "/a%2Fb?signature=x")
    origin.app = lambda _: messages.response(headers={"Location": cdn}, status=302)
    first = proxy.get(origin.url())
    assert (first.status, first.headers["location"]) == (302, cdn)
    second = Reply(first.stream.send(messages.request(cdn)))
    assert (second.status, second.headers["x-denied-host"]) == (403, "cdn.example.net")
    assert len(origin.requests) == 1
