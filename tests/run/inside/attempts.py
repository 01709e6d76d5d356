"""Try each kind of traffic that is not a request, and the command's own servers."""

import socket
from contextlib import suppress


def outcome(host, port, kind=socket.SOCK_STREAM, say=b"\0hello"):
    """A time-out is not caught: every attempt has to fail at once."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind) as sock:
        sock.settimeout(20)
        with suppress(ConnectionError):
            sock.connect((host, port))
            sock.send(say)
            return sock.recv(100)
    return b""


assert outcome("git.cdn.example.com", 22, say=b"") == b"SSH-2.0-mock\r\n"
assert outcome("198.51.100.10", 5432) == b"\0hello"
for target in [
    ("api.example.com", 22),
    ("api.example.com", 443),
    ("db.example.net", 5432),
    ("unlisted.example.net", 22),
    ("198.51.100.20", 25),
    ("2001:db8::20", 25),
]:
    assert outcome(*target) == b"", target
for target in [("api.example.com", 443), ("198.51.100.2", 53), ("2001:db8::20", 123)]:
    assert outcome(*target, socket.SOCK_DGRAM) == b"", target
assert socket.getaddrinfo("c2VjcmV0.example.org", 80, flags=socket.AI_ADDRCONFIG)  # noqa: TID251

for address, names in [
    ("127.0.0.1", ["localhost", "app.localhost"]),
    ("::1", ["::1"]),
    ("0.0.0.0", [socket.gethostname(), "0.0.0.0", "198.18.0.0"]),
]:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.create_server((address, 8000), family=family) as server:
        for name in names:
            with socket.create_connection((name, 8000)) as client, server.accept()[0] as served:
                client.send(b"!")
                assert served.recv(1) == b"!"
