"""Many sandboxes on one proxy, through both ways in."""

import json
import ssl
import time
from contextlib import ExitStack
from functools import cache

import httpx
import jwt
import pytest

from tests.clients.servers import NO_SYSTEM_CONFIG, smart_http
from tests.fleet.site import (
    KEY,
    NEW_KEY,
    OWN_PAGE,
    ask,
    basic,
    connect,
    login,
    own_page,
    token,
)
from tests.support.decision_log import has
from tests.support.messages import Reply, request
from tests.support.origins import HELLO, require_address
from tests.support.policies import API, BLOCKED, OTHER
from tests.support.waiting import wait_until

SECRETS = {"api": "the-secret-of-api", "both": "the-secret-of-both"}
IN_WIDE_RANGE, IN_NARROW_RANGE = "127.0.1.2", "127.0.1.130"
CLAIMS = {"sub": "job-1", "env": "api", "aud": "egressgate", "exp": 2**40}


@pytest.fixture(scope="module")
def shared_proxy(start_proxy, shared_site, ca):
    shared_site.write("both", API, OTHER)
    options = shared_site.with_vault(**SECRETS)
    ranges = ["127.0.1.0/24=api", "127.0.1.128/25=other"]
    with ExitStack() as stack:
        yield cache(
            lambda way, _: start_proxy(
                stack, way, None, sandbox_range=ranges, upstream_ca=ca.path, **options
            )
        )


@pytest.fixture(scope="module")
def variables(shared_site):
    return cache(shared_site.variables)


@pytest.fixture
def trust(proxy, variables):
    return variables("api")["SSL_CERT_FILE"]


def open_tls(proxy, trust, origin, host, headers):
    context = ssl.create_default_context(cafile=trust)
    tunnel = connect(proxy, origin.authority(host), headers).stream
    return tunnel.start_tls(context, server_hostname=host)


def url_with(proxy, password):
    return proxy.url.replace("//", f"//job-1:{password}@")


def test_the_token_picks_the_policy_and_names_the_sandbox(proxy, origin):
    bearer = {"Proxy-Authorization": f"Bearer {token('other', 'job-2')}"}
    assert proxy.get(origin.url(API), login("api", "job-1")).body == HELLO
    assert proxy.get(origin.url(API), bearer).refusal == (403, "host_not_allowed")
    assert connect(proxy, origin.authority(OTHER), bearer).status == 200
    assert [(x["sandbox"], x["environment"], x["decision"]) for x in proxy.log.decisions()] == [
        ("job-1", "api", "allow"),
        ("job-2", "other", "deny"),
        ("job-2", "other", "allow"),
    ]


BAD_LOGINS = {
    "missing": ({}, "there is no token"),
    "forged": (
        basic(token("both").rpartition(".")[0] + "." + token("api").rpartition(".")[2]),
        "the token is not valid",
    ),
    "expired": (login(seconds=-2), "the token has expired"),
    "unsigned": (basic(jwt.encode(CLAIMS, None, "none")), "the token is not valid"),
    "another key": (login(key=NEW_KEY), "the token is not valid"),
    "the key itself": (basic(KEY), "the token is not valid"),
    "unknown environment": (login("nowhere"), "the sandbox's environment is not loaded"),
}


@pytest.mark.parametrize("kind", BAD_LOGINS)
def test_without_a_good_token_there_is_a_challenge_and_nothing_else(proxy, origin, kind):
    headers, detail = BAD_LOGINS[kind]
    for reply in (
        proxy.get(origin.url(API), headers),
        proxy.get(OWN_PAGE, headers),
        connect(proxy, origin.authority(API), headers),
    ):
        assert reply.refusal == (407, "unauthenticated")
        assert reply.headers["proxy-authenticate"] == 'Basic realm="egressgate"'
        assert detail in reply.text.lower()
    assert len(proxy.log.decisions(reason="unauthenticated", detail=detail)) == 3
    assert (origin.dialled(), proxy.lookups()) == (0, set())


def test_each_request_on_a_connection_is_judged_by_its_own_token(proxy, origin):
    stream, logins = proxy.dial(), [login("api", "a"), login("other", "b"), {}, login("api", "c")]
    stream.send(b"".join(request(origin.url(API), x) for x in logins))
    replies = [(reply.status, reply.body)[0] for reply in (Reply(stream) for _ in logins)]
    assert replies == [200, 403, 407, 200]
    assert [x.get("sandbox") for x in proxy.log.decisions()] == ["a", "b", None, "c"]


def test_a_tunnel_stays_with_the_token_that_opened_it(proxy, origin):
    tunnel = connect(proxy, origin.authority(API), login("api", "a")).stream
    assert ask(tunnel, origin.url(API), login("both", "b")).body == HELLO
    assert {x["sandbox"] for x in proxy.log.decisions()} == {"a"}


def test_a_token_that_has_served_stops_when_it_expires(proxy, trust, origin, tls_origin):
    signed = token(seconds=2)
    stream, tunnel = proxy.dial(), connect(proxy, origin.authority(), basic(signed)).stream
    context = ssl.create_default_context(cafile=trust)
    with httpx.Client(proxy=url_with(proxy, signed), verify=context, http2=True) as client:
        assert client.get(tls_origin.url()).status_code == 200
        expires = jwt.decode(signed, options={"verify_signature": False})["exp"]
        wait_until(lambda: time.time() > expires, "the token to expire")
        assert client.get(tls_origin.url()).status_code == 407
    assert ask(stream, origin.url(), basic(signed)).status == 407
    assert ask(tunnel, origin.url()).status == 407
    assert tunnel.read_until_cut() == b""


def test_a_token_is_neither_logged_nor_forwarded(proxy, trust, origin, tls_origin, shared_site):
    signed = token()
    headers = basic(signed)
    tunnel = connect(proxy, origin.authority(), headers).stream
    inside_tls = open_tls(proxy, trust, tls_origin, API, headers)
    for stream, url in [
        (proxy.dial(), origin.url()),
        (proxy.dial(), tls_origin.url()),
        (tunnel, origin.url()),
        (inside_tls, tls_origin.url()),
    ]:
        assert ask(stream, url, headers).body == HELLO
    curl = "curl", "--http2", "--cacert", trust, "-x", url_with(proxy, signed), tls_origin.url()
    header = "Proxy-Authorization: " + headers["Proxy-Authorization"]
    assert shared_site.run(*curl, "-H", header, "-w", "%{http_code}").stdout.endswith("200")
    refused = proxy.get(origin.url(), basic(signed + "x")).text

    assert not [x for x in origin.requests + tls_origin.requests if "proxy-auth" in repr(x)]
    said = proxy.log.read().decode() + proxy.process.output + refused
    assert [x for x in (signed[-20:], header[-20:], KEY) if x in said] == []


def test_curl_takes_the_url_that_token_prints(proxy, origin, shared_site):
    who = "--sandbox", "team:job-7", "--environment", "api", "--proxy", proxy.url
    url = shared_site.run("egressgate", "token", "--token-key", shared_site.key, *who).stdout
    assert shared_site.run("curl", origin.url(), http_proxy=url.strip()).stdout == HELLO.decode()
    has(proxy.log.wait_for("decision"), sandbox="team:job-7", environment="api")
    assert "407" in shared_site.run("curl", "-p", origin.url(), http_proxy=proxy.url).stderr


def test_git_sends_its_token_once_it_is_challenged(proxy, site, trust, origin, tls_origin):
    site.run("git", "init", "--bare", "remote.git")
    for server in (origin, tls_origin):
        server.app = smart_http(site.directory)
        for password, works in [(token(), True), (token(key=NEW_KEY), False)]:
            variables = dict.fromkeys(["http_proxy", "https_proxy"], url_with(proxy, password))
            variables |= NO_SYSTEM_CONFIG | {"GIT_SSL_CAINFO": trust}
            result = site.run("git", "ls-remote", server.url(path="/remote.git"), **variables)
            assert result.returncode == 0 if works else "407" in result.stderr, result.stderr
    assert proxy.log.decisions(detail="there is no token")


def test_a_credential_serves_only_its_own_environment(proxy, trust, variables, tls_origin):
    placeholders = {name: variables(name)["API_KEY"] for name in SECRETS}
    headers = {f"X-{name}": placeholder for name, placeholder in placeholders.items()}
    for name, host in [("api", API), ("both", API), ("other", OTHER)]:
        expected = [SECRETS[x] if x == name else placeholders[x] for x in SECRETS]
        for stream in (open_tls(proxy, trust, tls_origin, host, login(name)), proxy.dial()):
            ask(stream, tls_origin.url(host), headers | login(name))
            seen = tls_origin.requests.pop().headers
            assert [seen[f"x-{x}"] for x in SECRETS] == expected


def test_a_range_stands_for_a_token_and_the_narrowest_wins(proxy, origin):
    require_address(IN_WIDE_RANGE)
    wide, narrow = proxy.dial(IN_WIDE_RANGE), proxy.dial(IN_NARROW_RANGE)
    assert [ask(wide, origin.url(x)).status for x in (API, OTHER)] == [200, 403]
    assert [ask(narrow, origin.url(x)).status for x in (API, OTHER)] == [403, 200]
    assert len(proxy.log.decisions(sandbox=IN_NARROW_RANGE, environment="other")) == 2
    assert [x["host"] for x in own_page(narrow)["refusals"]] == [API]

    assert ask(narrow, origin.url(API), login("api")).status == 200
    assert ask(narrow, origin.url(OTHER), login(key=NEW_KEY)).status == 407
    assert ask(narrow, origin.url(API)).status == 403


def test_the_own_page_has_a_sandbox_s_rules_and_refusals_and_no_other_s(proxy):
    stream, mine = proxy.dial(), login("api", "mine")
    hosts = [f"n{number}.example.net" for number in range(25)]
    for host in hosts:
        ask(stream, f"http://{host}:81/SECRET", mine)
    for neighbour in (login("api", "neighbour"), login("other", "mine"), {}):
        ask(stream, f"http://{BLOCKED}/", neighbour)

    page = own_page(stream, mine)
    assert [x["host"] for x in page["refusals"]] == hosts[:4:-1]
    has(page["refusals"][0], port=81, reason="host_not_allowed")
    has(page, sandbox="mine", environment="api", credentials={"API_KEY": None})
    assert page["networking"]["allowed_hosts"] == [API]
    assert page["policy"] == proxy.log.decisions(host=hosts[0])[0]["policy"]
    assert not [x for x in (BLOCKED, OTHER, "SECRET", *SECRETS.values()) if x in json.dumps(page)]
    assert proxy.lookups() == set()
