import asyncio
import base64
import gzip
import os
import socket
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from egressgate.webtools.fetch import MAX_REDIRECTS
from tests.support import events as e
from tests.support.decision_log import has
from tests.support.messages import response
from tests.support.origins import HELLO, HttpOrigin
from tests.support.policies import API, BLOCKED, OTHER
from tests.support.ports import reserved_port

HTML = {"Content-Type": "text/html"}


def text_of(result):
    assert not result["is_error"], result
    return result["content"][0]["source"]["data"]


def code_of(result):
    assert result["is_error"], result
    return result["content"][0]["text"].partition(":")[0]


def redirect(url):
    return response(status=302, headers={"Location": url})


@pytest.fixture
def get(session, origin, log):
    """Fetch a URL whose server gives this reply."""

    def get(reply, **options):
        origin.app = reply if callable(reply) else lambda _: reply
        result = session(origin.url(), **options).fetch(origin.url())
        log.verify()
        return result

    return get


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + response("\u201ca".encode()),
        response(b"\x93a", {"Content-Type": "text/plain; charset=ISO-8859-1"}),
        response(b"<p>&ldquo;a", {"Content-Type": "text/html, text/html"}),
    ],
    ids=["early hints", "latin-1", "type given twice"],
)
def test_a_reply_is_read_as_a_browser_would(get, reply):
    assert text_of(get(reply)) == "\u201ca"


def test_the_decision_is_logged_before_the_request_arrives(session, origin, log):
    origin.app = lambda _: response(str(len(log.decisions())).encode())
    url = origin.url(path="/secret?secret")
    assert text_of(session(url, sandbox="job-7").fetch(url + "#unsent")) == "1"
    assert (origin.requests[0].target, origin.requests[0].headers["host"]) == (
        "/secret?secret",
        origin.authority(),
    )
    has(*log.decisions(), decision="allow", rule=API, via="web_fetch", sandbox="job-7")
    has(log.close_of(host=API), address="127.0.0.1", status=200, bytes_down=1, error=None)
    assert b"secret" not in log.read()
    log.verify()


@pytest.mark.parametrize(
    ("url", "code", "reason"),
    [
        (f"http://{BLOCKED}:PORT/", "url_not_allowed", "url_not_allowed"),
        (f"http://{API}:PORT/?data", "url_not_in_prior_context", "url_not_in_prior_context"),
        (f"http://data@{API}:PORT/", "invalid_tool_input", "invalid_request"),
        (f"http://{API}:PORT/{'a' * 9000}", "url_too_long", "invalid_request"),
        (None, "invalid_tool_input", "invalid_request"),
    ],
    ids=range(5),
)
def test_a_refusal_looks_nothing_up(session, origin, dns, log, url, code, reason):
    web = session(origin.url(), origin.url(BLOCKED))
    assert code_of(web.fetch(url and url.replace("PORT", str(origin.port)))) == code
    assert (dns.asked(), origin.dialled()) == ([], 0)
    has(*log.decisions(), decision="deny", reason=reason)
    log.verify()


def test_a_name_that_leads_to_a_private_address_is_not_dialled(get, policy, origin, log):
    result = get(response(), rules=policy(allow_address=()))
    assert (code_of(result), origin.dialled()) == ("url_not_allowed", 0)
    assert "127.0.0.1" not in str(result)
    has(*log.decisions(), reason="private_dest_ip", address="127.0.0.1")


def test_only_the_address_that_passed_is_dialled(get, dns, monkeypatch):
    dns.answer(API, "127.0.0.2", "127.0.0.1")
    asked, real = [], socket.getaddrinfo  # noqa: TID251
    monkeypatch.setattr(socket, "getaddrinfo", lambda *x: asked.append(x[0]) or real(*x))
    assert text_of(get(response(b"here"))) == "here"
    assert asked == ["127.0.0.1"]


def test_tls_is_verified_for_the_name(session, tls_origin, ca, log):
    good, wrong = tls_origin.url(), tls_origin.url("img.cdn.example.com")
    web = session(good, wrong, upstream_ca=ca.path)
    assert text_of(web.fetch(good)) == HELLO.decode()
    assert code_of(web.fetch(wrong)) == code_of(session(good).fetch(good)) == "url_not_accessible"
    assert [x.get("error") for x in log.records("close")] == [None, *["tls_certificate_error"] * 2]


def test_a_redirect_needs_no_prior_context_and_gets_no_cookie(get, origin, log):
    first = response(status=301, headers={"Location": origin.url(OTHER, "/b"), "Set-Cookie": "a=b"})
    result = get(lambda x: first if x.target == "/" else response(b"moved"))
    assert result["content"][0]["context"] == f"Fetched from {origin.url(OTHER, '/b')}"
    assert [x["host"] for x in log.decisions(decision="allow")] == [API, OTHER]
    assert "cookie" not in origin.requests[1].headers


@pytest.mark.parametrize(
    "target",
    [
        f"//{BLOCKED}:PORT/",
        f"//{OTHER}:PORT/",
        "//inner.cdn.example.com:PORT/",
        f"http://{API}\\@{BLOCKED}:PORT/",
        "file:///etc/passwd",
        "http://[",
    ],
)
def test_each_redirect_is_judged_again(get, origin, dns, log, target):
    dns.answer("inner.cdn.example.com", "127.0.0.2")
    agent = e.agent(fetch={"blocked_domains": [OTHER]})
    result = get(redirect(target.replace("PORT", str(origin.port))), agent=agent)
    assert (code_of(result), origin.dialled()) == ("url_not_allowed", 1)
    assert [x["decision"] for x in log.decisions()] == ["allow", "deny"]


def test_redirects_end_and_their_bodies_are_not_read(get, origin):
    endless = b"HTTP/1.1 302 Found\r\nLocation: /\r\nContent-Length: 999999999\r\n\r\n"
    assert "redirects" in get(endless)["content"][0]["text"]
    assert origin.dialled() == MAX_REDIRECTS + 1


def test_proxy_variables_and_netrc_are_used_only_if_asked(get, origin, tmp_path, monkeypatch):
    (netrc := tmp_path / "netrc").write_text(f"machine {API} login pat password word")
    with HttpOrigin(lambda _: response(b"proxy")) as proxy:
        for name in [x for x in os.environ if x.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
        monkeypatch.setenv("NETRC", str(netrc))
        assert text_of(get(response(b"direct"))) == "direct"
        assert "authorization" not in origin.requests[0].headers
        assert text_of(get(response(b"direct"), trust_env=True)) == "proxy"
        assert proxy.requests[0].target == origin.url()
        assert "authorization" in proxy.requests[0].headers


def test_nothing_is_dialled_or_looked_up_while_the_log_fails(session, origin, dns):
    if not os.path.exists("/dev/full"):  # noqa: PTH110
        pytest.skip("this system has no /dev/full")
    web = session(origin.url(), log="/dev/full")
    assert code_of(web.fetch(origin.url())) == "unavailable"
    dns.forget_queries()
    assert code_of(web.fetch(origin.url())) == "unavailable"
    assert (origin.dialled(), dns.asked(), web.filter_search([origin.url()])) == (0, [], [])


def test_a_rotated_log_is_followed(get, log):
    get(response())
    log.path.rename(log.path.with_suffix(".1"))
    get(response())
    assert len(log.decisions()) == 1


def test_the_size_limit_is_exact(get):
    assert len(text_of(get(response(b"a" * 1000), max_bytes=1000))) == 1000
    assert code_of(get(response(b"a" * 1001), max_bytes=1000)) == "content_too_large"


def test_a_compression_bomb_is_not_unpacked(get, session, origin):
    packed = {"Content-Encoding": "gzip"}
    assert text_of(get(response(gzip.compress(b"small"), packed))) == "small"
    bomb = response(gzip.compress(bytes(30_000_000)), packed)
    origin.app, web = lambda _: bomb, session(origin.url(), max_bytes=100_000)
    tracemalloc.start()
    result = web.fetch(origin.url())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (code_of(result), peak < 5_000_000) == ("content_too_large", True)


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_trickle_ends_at_the_deadline(get, log, start):
    def trickle(request):
        request.stream.send(start)
        for _ in range(250):
            request.stream.send(b"a")
            time.sleep(0.02)

    assert "more than 0.3 s" in get(trickle, timeout=0.3)["content"][0]["text"]
    assert log.close_of(host=API)["duration_ms"] < 3000


def test_a_silent_resolver_ends_at_the_deadline(get, dns, log):
    dns.hold(API)
    assert code_of(get(response(), timeout=0.2)) == "url_not_accessible"
    has(close := log.close_of(host=API), error="dns_timeout")
    assert close["duration_ms"] < 3000


@pytest.mark.parametrize(
    ("reply", "code", "error"),
    [
        (response(status=404), "url_not_accessible", None),
        (response(status=429), "too_many_requests", None),
        (response(b"x", {"Content-Type": "image/png"}), "unsupported_content_type", None),
        (response(b"x", {"Content-Encoding": "br"}), "unsupported_content_type", None),
        (
            response(b"x" * 9, {"Content-Encoding": "gzip"}),
            "url_not_accessible",
            "http_protocol_error",
        ),
        (response(b"whole")[:-1], "url_not_accessible", "http_response_incomplete"),
        (b"SSH-2.0\r\n", "url_not_accessible", "http_protocol_error"),
    ],
)
def test_a_bad_reply_is_an_error_result(get, log, reply, code, error):
    def send_and_close(request):
        request.stream.send(reply)

    assert code_of(get(send_and_close)) == code
    has(log.close_of(host=API), error=error)


def test_a_failed_lookup_or_dial_is_no_refusal(session, dns, log):
    dns.fail(OTHER)
    with reserved_port() as port:
        urls = [f"http://{host}:{port}/" for host in (API, OTHER)]
        assert {code_of(session(url).fetch(url)) for url in urls} == {"url_not_accessible"}
    assert [x["error"] for x in log.records("close")] == ["connection_refused", "dns_error"]


def test_only_links_that_the_model_reads_can_be_followed(session, origin):
    body = f'<title>T</title><a href="near">a</a>{" word" * 100}<a href="/far">b</a>'
    origin.app = lambda _: response(body.encode(), HTML)
    web = session(origin.url(), agent=e.agent(fetch={"max_content_tokens": 25}))
    result = web.fetch(origin.url())
    assert len(text_of(result)) == 100
    has(result["content"][0], title="T", context=f"Fetched from {origin.url()} and cut short")
    assert [web.judge(origin.url(path=x)).allowed for x in ("/near", "/far")] == [True, False]


def test_a_pdf_comes_whole_and_unlocks_nothing(session, origin):
    body = f"%PDF-1.4 https://{OTHER}/ ".encode()
    origin.app = lambda _: response(body)
    web = session(origin.url(), agent=e.agent(fetch={"max_content_tokens": 1}))
    assert base64.b64decode(text_of(web.fetch(origin.url()))) == body
    assert not web.judge(OTHER)


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("text/plain", "\xe9".encode()),
        ("text/plain; charset=ISO-8859-1", b"\xe9"),
        ("text/html", b'<meta charset="windows-1252">\xe9'),
        ("application/json; charset=latin1", "\xe9".encode("utf-16")),
        *((f"text/plain; charset={x}", "\xe9".encode()) for x in ("none", "zlib", "punycode")),
    ],
)
def test_charsets(get, content_type, body):
    assert text_of(get(response(body, {"Content-Type": content_type}))) == "\xe9"


def test_threads_and_event_loops_can_share_a_session(session, origin, log):
    together = threading.Barrier(4, timeout=10)
    origin.app = lambda _: response(str(together.wait()).encode())
    web = session(origin.url())

    async def in_a_loop():
        return text_of(web.fetch(origin.url()))

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(asyncio.run, [in_a_loop() for _ in range(4)])) == list("0123")
    log.verify()
