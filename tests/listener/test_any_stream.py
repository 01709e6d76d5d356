"""Any bytes, cut anywhere, have one outcome, and the origin sees only what the gate logged.

A stream is first written with one byte for each authority or hello, and is mutated in that form.
So a listed name always comes with the origin's port, and no mutation can lead the proxy elsewhere.
"""

import re
import socket
from collections import Counter
from random import Random

import pytest

from tests.parsers.invariants import cut, host_of, requests_in
from tests.parsers.samples import mutate
from tests.support.marks import about_plain_http
from tests.support.messages import Reply, Request, request, response
from tests.support.origins import TcpOrigin
from tests.support.policies import API, BLOCKED, OTHER
from tests.support.tls import client_hello

STREAMS_A_SEED = 25
HOSTS = [API, OTHER, BLOCKED]
URL, TARGET, FIELD, HELLO = (
    {host: bytes([first + index]) for index, host in enumerate(HOSTS)}
    for first in (0xE0, 0xE3, 0xE6, 0xE9)
)
SENTINEL = "sentinel.example.net"


def spell_out(stream, port):
    words = {}
    for host in HOSTS:
        authority = f"{host}:{port}".encode()
        words[URL[host]] = b"http://" + authority + b"/"
        words[TARGET[host]] = authority + b" "
        words[FIELD[host]] = b"Host: " + authority + b"\r\n"
        words[HELLO[host]] = client_hello(host, record_size=50)
    return re.sub(b"[\xe0-\xeb]", lambda match: words[match[0]], stream)


def any_host(random, usual=None):
    return usual if usual and random.random() < 0.85 else random.choice([API, *HOSTS])


def any_request(random, tunnel=None):
    host = any_host(random, tunnel)
    hidden = b"GET / HTTP/1.1\r\nHost: blocked.example.net\r\n\r\n"
    method, rest = random.choice(
        [
            (b"GET", b"\r\n"),
            (b"GET", b"\r\n\r\n"),
            (b"HEAD", b"Connection: host, x\r\nX: 1\r\n\r\n"),
            (b"GET", b"Connection: upgrade\r\nUpgrade: websocket\r\n\r\n"),
            (b"POST", b"Content-Length: %d\r\n\r\n%b" % (len(hidden), hidden)),
            (b"POST", b"Connection: content-length\r\nContent-Length: 2\r\n\r\n\r\n"),
            (b"PUT", b"Transfer-Encoding: chunked\r\n\r\n2d;x\r\n%b\r\n0\r\n\r\n" % hidden),
            (b"PUT", b"Transfer-Encoding: chunked\r\n\r\n0\r\n%b\r\n" % FIELD[BLOCKED]),
        ]
    )
    target = b"/" if tunnel and random.random() < 0.8 else URL[host]
    version = b"1.1" if random.random() < 0.9 else b"1.0"
    return b"%b %ba HTTP/%b\r\n%b%b" % (
        method,
        target,
        version,
        FIELD[any_host(random, host)],
        rest,
    )


def any_stream(random):
    parts = [any_request(random) for _ in range(random.randint(0, 3))]
    if not parts or random.random() < 0.5:
        host = any_host(random)
        parts.append(b"CONNECT %bHTTP/1.1\r\n\r\n" % TARGET[host])
        if random.random() < 0.4:
            parts.append(HELLO[any_host(random, host)] + b"opaque")
        else:
            parts += [any_request(random, host) for _ in range(random.randint(1, 3))]
    victim = random.randrange(len(parts))
    parts[victim] = mutate(parts[victim], random)
    return b"".join(parts)


def answer(stream):
    if stream.sock.recv(1, socket.MSG_PEEK) == b"\x16":
        stream.send(b"<%d>" % len(stream.read_to_end()))
        return
    while True:
        asked = Request(stream)
        stream.send(response(b"", {"X-Size": f"<{len(asked.body)}>"}))


def play(proxy, origin, pieces):
    """Send the pieces, check what reached the origin, and return all that can be told."""
    proxy.log.skip_to_end()
    known, client, pacer = origin.dialled(), proxy.dial(), proxy.dial()
    for piece in pieces:
        client.send(piece)
        assert Reply(pacer.send(request(f"http://{SENTINEL}/"))).body  # the proxy has had a turn
    client.half_close()
    replies = re.findall(rb"HTTP/1\.1 \d{3} |X-Deny-Reason: \w+|<\d+>", client.read_to_end())
    client.close()
    pacer.close()
    origin.everything_received()

    decisions = [
        (x["decision"], x["reason"], x.get("method"), x.get("host"), "parent" in x)
        for x in proxy.log.decisions()
        if x.get("host") != SENTINEL
    ]
    seen, arrived = Counter(), []
    for data in (bytes(stream.received) for stream in origin.connections[known:]):
        if data.startswith(b"\x16"):
            (host,) = (x for x in HOSTS if data.startswith(client_hello(x, record_size=50)))
            seen["CONNECT", host] += 1
            arrived.append(data)
            continue
        for message in requests_in(data):
            seen[message.head.method.decode(), host_of(message.head)[0]] += 1
            assert b"host" not in dict(message.trailers)
            arrived += [message] if message.is_whole else []
    assert seen <= Counter((x[2], x[3]) for x in decisions if x[0] == "allow")
    assert {host for _, host in seen} <= {API, OTHER}
    proxy.verify()
    return replies, decisions, arrived


@pytest.mark.parametrize("seed", range(4))
@about_plain_http
def test_any_stream_cut_anywhere(proxy, seed):
    random, verdicts = Random(seed), Counter()
    with TcpOrigin(answer) as origin:
        for _ in range(STREAMS_A_SEED):
            data = spell_out(any_stream(random), origin.port)
            points = [random.randrange(10_000) for _ in range(random.choice([1, 4, 30]))]
            print(data, points)  # pytest shows it if the test fails
            replies, decisions, arrived = play(proxy, origin, [data])
            assert play(proxy, origin, cut(data, points)) == (replies, decisions, arrived)
            verdicts.update(reason for _, reason, *_ in decisions)
    assert {"allowed_host", "host_not_allowed", "invalid_request"} <= set(verdicts)
    assert proxy.lookups() <= {API, OTHER}
