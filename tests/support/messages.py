"""Write and read HTTP/1 messages, with no library in between to tidy them up."""

from functools import cached_property
from http import HTTPStatus
from urllib.parse import urlsplit


def head(start_line, headers):
    """`headers` is a dict, in which None leaves one out and a list repeats it."""
    lines = [start_line]
    for name, value in headers.items():
        values = value if isinstance(value, list) else [value]
        lines += [f"{name}: {one}" for one in values if one is not None]
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


def request(target, headers=None, method="GET", body=b""):
    """A request whose `Host` and `Content-Length` are right unless `headers` says otherwise."""
    defaults = {"Host": urlsplit(target).netloc or None, "Content-Length": len(body) or None}
    return head(f"{method} {target} HTTP/1.1", defaults | (headers or {})) + body


def connect(authority):
    return head(f"CONNECT {authority} HTTP/1.1", {"Host": authority})


def response(body=b"", headers=None, status=200):
    start_line = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}"
    return head(start_line, {"Content-Length": len(body)} | (headers or {})) + body


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


CHUNKED = {"Transfer-Encoding": "chunked", "Content-Length": None}
LAST_CHUNK = chunk(b"")


class Message:
    """A head that has been read from a stream. The body is read when it is asked for."""

    def __init__(self, stream):
        self.stream = stream
        self.start_line, *lines = stream.read_until(b"\r\n\r\n").decode("latin-1").split("\r\n")
        self.headers = _fields(lines)
        self.trailers = {}

    def __repr__(self):
        return f"<{self.start_line} {self.headers}>"

    @cached_property
    def body(self):
        return b"".join(self.pieces)

    @cached_property
    def pieces(self):
        """An iterator over the body, as it arrives."""
        if self.headers.get("transfer-encoding") == "chunked":
            return self._chunks()
        if "content-length" in self.headers:
            return self.stream.pieces(int(self.headers["content-length"]))
        return self._unframed()

    def _chunks(self):
        while size := int(self.stream.read_until(b"\r\n"), 16):
            yield from self.stream.pieces(size)
            assert self.stream.read(2) == b"\r\n"
        lines = iter(lambda: self.stream.read_until(b"\r\n").decode("latin-1"), "")
        self.trailers = _fields(lines)

    def _unframed(self):
        return iter(())


class Request(Message):
    def __init__(self, stream):
        super().__init__(stream)
        self.method, self.target, self.version = self.start_line.split(" ")


class Reply(Message):
    def __init__(self, stream):
        super().__init__(stream)
        _, status, self.phrase = self.start_line.split(" ", 2)
        self.status = int(status)

    @property
    def text(self):
        return self.body.decode()

    @property
    def refusal(self):
        """The status and the reason that the proxy gave, to compare in one step."""
        return self.status, self.headers.get("x-deny-reason")

    def _unframed(self):
        return iter(self.stream.read_some, b"")


def _fields(lines):
    """By lower-case name, with repeats joined by commas."""
    fields = {}
    for line in lines:
        name, value = line.split(":", 1)
        name, value = name.lower(), value.strip()
        fields[name] = f"{fields[name]}, {value}" if name in fields else value
    return fields
