"""Where a placeholder becomes its secret, and where it does not."""

import gzip
import json
import queue
import subprocess
from base64 import b64encode

import pytest

from tests.support.decision_log import has
from tests.support.messages import CHUNKED, LAST_CHUNK, Reply, chunk, request, response
from tests.support.origins import HELLO, HttpOrigin
from tests.support.policies import API, OTHER
from tests.support.proxy import Proxy
from tests.support.sandbox_env import run_env
from tests.support.tools import clean_environment, require
from tests.support.waiting import PATIENCE
from tests.vault.vaults import SECRET, SECRETS, bearer, placeholder


def post(proxy, origin, body, headers=None, host=API):
    """The request as the origin got it."""
    assert proxy.ask(request(origin.url(host), headers, "POST", body)).body == HELLO
    return origin.requests[-1]


def test_header_values_are_swapped_but_not_names_the_path_or_the_query(proxy, origin, key):
    text = key.decode()
    target = f"/{text}?key={text}"
    headers = bearer(proxy) | {"x-twice": f"{text},{text}", text: "name"}
    assert proxy.get(origin.url(path=target), headers).body == HELLO
    seen, secret = origin.requests[0], SECRET.decode()
    assert seen.target == target
    has(seen.headers, authorization=f"Bearer {secret}", **{"x-twice": f"{secret},{secret}"})
    assert seen.headers[text.lower()] == "name"
    assert proxy.log.wait_for("decision")["credentials"] == ["KEY"]


def test_a_request_without_a_placeholder_names_no_credential(proxy, origin):
    assert post(proxy, origin, b"plain").body == b"plain"
    has(proxy.log.close_of(kind="http"), credentials=None)


def test_another_allowed_host_gets_the_placeholder(proxy, origin, key):
    seen = post(proxy, origin, key, bearer(proxy) | {"Accept-Encoding": "gzip"}, host=OTHER)
    has(seen.headers, **bearer(proxy), **{"accept-encoding": "gzip"})
    assert seen.body == key


@pytest.mark.parametrize("is_tunnelled", [False, True])
def test_plain_http_gets_the_placeholder(proxy, key, is_tunnelled):
    with HttpOrigin() as plain:
        client = Proxy.tunnel(proxy, plain.authority()) if is_tunnelled else proxy.dial()
        client.sock.sendall(request(plain.url(), bearer(proxy), "POST", key))
        assert Reply(client).body == HELLO
        assert plain.requests[0].stream.received.count(key) == 2


def test_an_https_url_without_a_connect_is_swapped(proxy, origin):
    client = proxy.dial()
    client.sock.sendall(request(origin.url(), bearer(proxy)))
    assert Reply(client).body == HELLO
    assert SECRET in origin.requests[0].stream.received


def test_a_wildcard_covers_subdomains(proxy, origin):
    seen = post(proxy, origin, b"body", bearer(proxy, "WILD"), host="a.b.cdn.example.com")
    assert seen.headers["authorization"] == "Bearer " + SECRETS["WILD"].decode()


@pytest.mark.parametrize(
    ("name", "in_header", "in_body"),
    [("HEADER_ONLY", True, False), ("BODY_ONLY", False, True), ("LINES", False, True)],
)
def test_each_goes_only_where_it_may_and_fits(proxy, origin, name, in_header, in_body):
    held, secret = placeholder(proxy, name).encode(), SECRETS[name]
    seen = post(proxy, origin, held, {"x-key": held.decode()})
    assert seen.headers["x-key"].encode() == (secret if in_header else held)
    assert seen.body == (secret if in_body else held)
    assert "x-injected" not in seen.headers
    assert proxy.log.close_of(kind="http")["credentials"] == [name]


@pytest.mark.parametrize(("size", "is_sized"), [(256 * 1024, True), (256 * 1024 + 1, False)])
def test_a_small_sized_body_stays_sized(proxy, origin, key, size, is_sized):
    body = key + bytes(size - 2 * len(key)) + key
    seen = post(proxy, origin, body)
    assert seen.body == body.replace(key, SECRET)
    assert ("content-length" in seen.headers) == is_sized
    assert ("transfer-encoding" in seen.headers) != is_sized


def test_a_body_is_swapped_as_it_streams_and_across_chunks(proxy, origin, key):
    arrived = queue.Queue()

    def app(seen):
        for piece in seen.pieces:
            arrived.put(piece)
        return response(HELLO)

    origin.app = app
    client = proxy.dial().send(request(origin.url(), CHUNKED, "POST"))
    for sent, expected in [(b"a" + key[:40], b"a"), (key[40:] + key[:5], SECRET)]:
        client.send(chunk(sent))
        assert arrived.get(timeout=PATIENCE) == expected
    assert Reply(client.send(LAST_CHUNK)).body == HELLO
    assert arrived.get_nowait() == key[:5]


def test_a_client_that_expects_100_continue_gets_it(proxy, origin, key):
    headers = {"Expect": "100-continue", "Content-Length": len(key)}
    client = proxy.dial().send(request(origin.url(), headers, "POST"))
    assert Reply(client).status == 100
    assert Reply(client.send(key)).body == HELLO
    assert origin.requests[0].body == SECRET


def test_an_origin_that_leaves_while_a_body_is_collected_is_a_502(proxy, origin, key):
    client = proxy.get(origin.url()).stream
    client.read(len(HELLO))
    client.send(request(origin.url(), {"Expect": "100-continue", "Content-Length": 4}, "POST"))
    assert Reply(client).status == 100
    origin.connections[0].close()
    proxy.catch_up()
    assert Reply(client.send(b"body")).status == 502


def test_a_compressed_body_goes_as_it_is(proxy, origin, key):
    body = gzip.compress(key, compresslevel=0)
    assert key in body
    assert post(proxy, origin, body, {"Content-Encoding": "gzip"}).body == body


@pytest.fixture
def sandbox(proxy, vault, tmp_path):
    """Runs a shell command with nothing but what `egressgate env` prints."""
    options = "--proxy", proxy.url, "--ca-dir", proxy.ca_dir, "--vault", vault, "--format=json"
    variables = clean_environment(tmp_path) | json.loads(run_env(tmp_path, *options).stdout)
    how = {"env": variables | {"GIT_CONFIG_NOSYSTEM": "1"}, "cwd": tmp_path, "timeout": PATIENCE}
    return lambda command: subprocess.check_output(["sh", "-c", command], **how)


def test_basic_auth_from_curl_and_git(proxy, origin, sandbox, key):
    login = "Basic " + b64encode(b"user:" + SECRET).decode()

    def app(seen):
        if seen.headers.get("authorization") != login:
            return response(headers={"WWW-Authenticate": 'Basic realm="git"'}, status=401)
        is_git = "info/refs" in seen.target
        return response(b"%b\trefs/heads/main\n" % (b"1" * 40) if is_git else login.encode())

    origin.app = app
    echoed = sandbox(f'{require("curl")} -sSf -u "user:$KEY" {origin.url()}')
    assert echoed == b"Basic " + b64encode(b"user:" + key)
    url = f"https://user:$KEY@{origin.authority()}/repository.git"
    assert b"refs/heads/main" in sandbox(f'{require("git")} ls-remote "{url}"')
    assert proxy.log.decisions(credentials=["KEY"])
