"""Valid and odd inputs, and a way to damage them. They seed the property tests and the fuzzer."""

from egressgate.wire.request import Inside, parse_request
from tests.support.policies import API
from tests.support.tls import client_hello, dummy_ech

TUNNELS = [None, Inside(API, 80)]

_HOST = b"Host: api.example.com\r\n"
REQUESTS = [
    b"GET http://api.example.com/a?b HTTP/1.1\r\n" + _HOST + b"Accept: */*\r\n\r\n",
    b"GET https://API.example.com.:8443?q HTTP/1.0\r\nProxy-Connection: keep-alive\r\n\r\n",
    b"\r\nHEAD http://[::1]:81/ HTTP/1.1\r\nHost: [::1]:81\r\nConnection: a, close\r\nA: 1\r\n\r\n",
    b"POST http://api.example.com/ HTTP/1.1\r\n" + _HOST + b"Content-Length: 05\r\n\r\nhello",
    b"PUT /a HTTP/1.1\r\n" + _HOST + b"TE: trailers\r\nTransfer-Encoding: Chunked\r\n\r\n0\r\n\r\n",
    b"GET /ws HTTP/1.1\r\n" + _HOST + b"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
    b"OPTIONS * HTTP/1.1\r\n" + _HOST + b"Empty:\r\nProxy-Authorization: Basic eA==\r\n\r\n",
    b"OPTIONS http://api.example.com HTTP/1.1\r\nHost: blocked.example.net\r\n\r\n",
    b"CONNECT api.example.com:443 HTTP/1.1\r\n" + _HOST + b"\r\n\x16\x03",
]

ASKED = [
    parse_request(line + b"\r\n" + _HOST + fields + b"\r\n", Inside(API, 80))
    for line, fields in [
        (b"GET / HTTP/1.1", b""),
        (b"HEAD / HTTP/1.1", b""),
        (b"GET / HTTP/1.0", b""),
        (b"GET / HTTP/1.1", b"Connection: upgrade\r\nUpgrade: websocket\r\n"),
    ]
]
REPLIES = [
    b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nSet-Cookie: a\r\nSet-Cookie: b\r\n\r\nhello",
    b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: a\r\nA: 1\r\n\r\n0\r\n\r\n",
    b"HTTP/1.0 404 Not Found\r\nKeep-Alive: timeout=5\r\nConnection: keep-alive\r\n\r\nbody",
    b"HTTP/1.1 204\r\nContent-Length: 3\r\n\r\n",
    b"HTTP/1.1 304 \r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n",
    b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\n\r\n",
    b"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: WebSocket\r\n\r\n\x81",
]

CHUNKED_BODIES = [
    b"0\r\n\r\n",
    b"5\r\nhello\r\nA\r\n0123456789\r\n0\r\n\r\nGET / HTTP/1.1\r\n\r\n",
    b'007;a=b;c="d e"\r\n\r\n0\r\n\r\n\r\n0;last\r\n\r\n\r\n',
    b"3\r\n\n\n\n\r\n0\r\nSum: 1\r\nEmpty:\r\nHost: blocked.example.net\r\n\r\nnext",
    b"1\r\na\r\n0\r\nConnection: upgrade, b\r\nUpgrade: h2c\r\nB: 1\r\n\r\nnext",
]

# The groups, signature algorithms and key share without which OpenSSL would not read the name.
_TLS13 = {10: b"\0\2\0\x1d", 13: b"\0\2\x08\x04", 51: b"\0\x24\0\x1d\0\x20" + b"\x09" * 32}
OPENINGS = [
    client_hello(API, _TLS13),
    client_hello("API.example.com.", _TLS13, record_size=7),
    client_hello(None, _TLS13) + b"\x17\x03\x03\0\1a",
    client_hello(API, dummy_ech()),
    b"GET / HTTP/1.1\r\n",
    b"PRI * HTTP/2.0\r\n",
    b"SSH-2.0-client\r\n",
]

NAMES = [
    *("api.example.com", "API.example.com.:443", "a_b.example.com", "bücher.example.com"),
    *("127.0.0.1", "0x7f.1", "[::1]:80", "::ffff:127.0.0.1", "*.cdn.example.com"),
    "https://user@api.example.com:8443/a?b#c",
]

SPLINTERS = [
    *(b"\r\n", b"\r", b"\n", b" ", b"\t", b"\0", b"\x7f", b"\xff", b":", b",", b";", b"0", b"9"),
    *(b"*", b"@", b"#", b"/", b"\\", b".", b"\r\n\r\n", b"\r\n ", b"0\r\n\r\n"),
    b"\r\nContent-Length: 3",
    b"\r\nTransfer-Encoding: chunked",
    b"\r\nConnection: host, content-length",
    b"\r\nHost: blocked.example.net",
]


def mutate(data, random):
    """Make up to three small insertions, replacements, deletions or repeats."""
    for _ in range(random.randint(0, 3)):
        line_ends = [index for index, byte in enumerate(data) if byte == ord("\r")]
        at_line_end = line_ends and random.random() < 0.4
        start = random.choice(line_ends) if at_line_end else random.randint(0, len(data))
        end = start + random.choice([0, 0, 0, 1, 1, 2, 8])
        new = random.choice([*SPLINTERS, b"", b"", data[start:end] * 2, random.randbytes(1)])
        data = data[:start] + new + data[end:]
    return data
