"""A secret that its host echoes reaches the sandbox as the placeholder."""

import gzip
import threading
import zlib

import pytest
from websockets.sync.client import connect
from websockets.sync.server import serve

from tests.support.decision_log import has
from tests.support.marks import mitmdump_only, serve_only
from tests.support.messages import CHUNKED, LAST_CHUNK, Reply, chunk, head, request, response
from tests.support.policies import API, OTHER
from tests.support.resources import MIB, peak_rss
from tests.support.waiting import PATIENCE, wait_until
from tests.vault.codings import CODINGS
from tests.vault.vaults import SECRET, assert_no_secret_in, bearer

TEXT = SECRET.decode()


def reply_to(proxy, origin, data, host=API):
    origin.app = lambda _: data
    return proxy.get(origin.url(host), bearer(proxy))


def test_the_phrase_the_fields_and_a_sized_body(proxy, origin, key):
    fields = {"Location": f"/?key={TEXT}", "Content-Length": len(SECRET) + 2}
    reply = reply_to(proxy, origin, head(f"HTTP/1.1 302 {TEXT}", fields) + b"<%b>" % SECRET)
    assert (reply.phrase, reply.headers["location"]) == (key.decode(), f"/?key={key.decode()}")
    assert (reply.headers["content-length"], reply.body) == (str(len(key) + 2), b"<%b>" % key)
    assert origin.requests[0].headers["accept-encoding"] == "identity"


def test_other_hosts_replies_are_left_alone(proxy, origin):
    assert reply_to(proxy, origin, response(SECRET), OTHER).body == SECRET


def test_a_large_body_and_then_the_next_reply(proxy, origin, key):
    body = (SECRET + bytes(1000)) * 1000
    reply = reply_to(proxy, origin, response(body))
    assert reply.body == body.replace(SECRET, key)
    origin.app = lambda _: response(SECRET)
    assert Reply(reply.stream.send(request(origin.url()))).body == key


def test_a_body_that_ends_with_its_connection(proxy, origin, key):
    def app(seen):
        seen.stream.send(b"HTTP/1.1 200 OK\r\n\r\n" + SECRET + SECRET[:3])

    origin.app = app
    assert proxy.get(origin.url()).body == key + SECRET[:3]


def test_a_reply_to_head_keeps_its_length(proxy, origin, key):
    origin.app = lambda _: response(headers={"Content-Length": 99, "Content-Encoding": TEXT})
    reply = proxy.ask(request(origin.url(), method="HEAD"))
    has(reply.headers, **{"content-length": "99", "content-encoding": key.decode()})


@serve_only  # mitmproxy's engine takes neither in HTTP/1
def test_interim_replies_and_trailers(proxy, origin, key):
    hint = head("HTTP/1.1 103 Early Hints", {"Link": TEXT})
    body = chunk(SECRET[:7]) + chunk(SECRET[7:]) + b"0\r\nX-Key: %b\r\n\r\n" % SECRET
    interim = reply_to(proxy, origin, hint + response(body, CHUNKED))
    reply = Reply(interim.stream)
    assert (interim.headers["link"], reply.body) == (key.decode(), key)
    assert reply.trailers == {"x-key": key.decode()}


@pytest.mark.parametrize("name", CODINGS)
def test_a_body_that_is_compressed_all_the_same(proxy, origin, key, name):
    coding, compress = CODINGS[name]
    body = b"start " + SECRET + bytes(200_000) + SECRET
    reply = reply_to(proxy, origin, response(compress(body), {"Content-Encoding": coding}))
    assert reply.body == body.replace(SECRET, key)
    assert "content-encoding" not in reply.headers


@pytest.mark.parametrize(
    "fields",
    [
        {"Content-Encoding": "compress"},
        {"Content-Encoding": "gzip, gzip, gzip"},
        {"Transfer-Encoding": "gzip, chunked", "Content-Length": None},
        {"Transfer-Encoding": TEXT, "Content-Length": None},
        {"Content-Length": TEXT},
        {f"{TEXT}\r\nX-After": "a line with no colon"},
    ],
    ids=["unknown", "too many", "transfer", "echoed coding", "echoed length", "echoed line"],
)
def test_a_reply_that_cannot_be_searched_or_read_is_a_502(proxy, origin, fields):
    reply = reply_to(proxy, origin, response(chunk(gzip.compress(SECRET)) + LAST_CHUNK, fields))
    assert reply.status == 502
    assert_no_secret_in(reply.body + reply.stream.received)


def test_bytes_after_a_reply_reach_no_message(proxy, origin):
    reply = reply_to(proxy, origin, response(b"whole"))
    assert reply.body == b"whole"
    origin.connections[0].send(SECRET)
    origin.everything_received()


def test_a_corrupt_coding_does_not_pass_for_whole(proxy, origin):
    reply = reply_to(proxy, origin, response(headers={"Content-Encoding": "gzip", **CHUNKED}))
    origin.connections[0].send(chunk(gzip.compress(SECRET * 100)[:-4]) + LAST_CHUNK)
    with pytest.raises((EOFError, ConnectionError)):
        _ = reply.body
    has(proxy.log.close_of(kind="http"), status=200, error="http_response_content_coding")


def test_a_reply_that_is_cut_while_its_head_is_held_is_a_502(proxy, origin):
    def app(seen):
        seen.stream.send(response(b"a start", {"Content-Length": 100}, status=500))

    origin.app = app
    assert proxy.get(origin.url()).status == 502
    has(proxy.log.close_of(kind="http"), status=502, error="connection_terminated")


@serve_only
def test_a_body_that_is_not_in_its_coding_is_a_502(proxy, origin):
    assert reply_to(proxy, origin, response(b"plain", {"Content-Encoding": "gzip"})).status == 502
    has(proxy.log.close_of(kind="http"), status=502, error="http_response_content_coding")


@pytest.mark.parametrize("is_compressed", [False, True])
def test_each_event_leaves_at_once(proxy, origin, key, is_compressed):
    fields = {"Content-Type": "text/event-stream", **CHUNKED}
    fields["Content-Encoding"] = "gzip" if is_compressed else None
    reply = reply_to(proxy, origin, response(headers=fields))
    packer = zlib.compressobj(wbits=31)
    for event in (b"data: sk-\n\n", b"data: %b\n\n" % SECRET):
        packed = packer.compress(event) + packer.flush(zlib.Z_SYNC_FLUSH)
        origin.connections[0].send(chunk(packed if is_compressed else event))
        assert next(reply.pieces) == event.replace(SECRET, key)


def bomb(name, size):
    coding, compress = CODINGS[name]
    return response(compress(bytes(size)), {"Content-Encoding": coding})


@serve_only
@pytest.mark.parametrize("name", ["gzip", "br", "zstd"])
def test_a_bomb_streams_in_bounded_memory(proxy, origin, name):
    before = peak_rss(proxy.pid)
    assert sum(map(len, reply_to(proxy, origin, bomb(name, 40 * MIB)).pieces)) == 40 * MIB
    assert peak_rss(proxy.pid) - before < 20 * MIB


@mitmdump_only
def test_the_addon_cuts_a_bomb(proxy, origin):
    before = peak_rss(proxy.pid)
    reply = reply_to(proxy, origin, bomb("zstd", 40 * MIB))
    assert len(reply.stream.read_until_cut()) < 5 * MIB
    has(proxy.log.close_of(kind="http"), error="http_response_content_coding")
    assert peak_rss(proxy.pid) - before < 20 * MIB


def test_a_websocket(proxy, ca, key):
    def app(socket):
        secret = socket.request.headers["authorization"].removeprefix("Bearer ")
        socket.send(["é" + secret[:9], secret[9:]])
        socket.send(secret.encode() + b"sk-")
        socket.send(str(socket.recv() == key))
        socket.close(1008, secret)

    with serve(app, "127.0.0.1", 0, ssl=ca.server_context(API)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"wss://{API}:{server.socket.getsockname()[1]}/"
        how = {"proxy": proxy.url, "ssl": proxy.trust(), "additional_headers": bearer(proxy)}
        with connect(url, open_timeout=PATIENCE, **how) as client:
            client.send(key)
            assert list(map(client.recv, [PATIENCE] * 3)) == [
                f"é{key.decode()}",
                key + b"sk-",
                "True",
            ]
            wait_until(lambda: client.close_code, "the close")
            assert (client.close_code, client.close_reason) == (1008, "*")


@mitmdump_only
def test_a_saved_flow_holds_what_the_sandbox_saw(proxy, origin, key):
    flows = proxy.log_path.parent / "flows"
    assert reply_to(proxy, origin, response(headers={"X-Saved": TEXT})).status == 200
    wait_until(lambda: b"X-Saved,%d:%b" % (len(key), key) in flows.read_bytes(), "the flow")
