"""A reply that the proxy makes itself."""

from typing import Self

from msgspec import Struct


class OwnReply(Struct, frozen=True, gc=False):
    status: int
    phrase: str
    fields: tuple[tuple[str, str], ...]
    body: bytes
    head: bytes
    """The status line and fields, with no line end after the last."""

    @classmethod
    def make(cls, status: int, phrase: str, fields: list[tuple[str, str]], body: bytes) -> Self:
        fields = [*fields, ("Content-Length", str(len(body)))]
        head = f"HTTP/1.1 {status} {phrase}" + "".join(f"\r\n{a}: {b}" for a, b in fields)
        return cls(status, phrase, tuple(fields), body, head.encode())

    def to_bytes(self, method: str | None = None, *, keep_alive: bool = False) -> bytes:
        end = b"\r\n\r\n" if keep_alive else b"\r\nConnection: close\r\n\r\n"
        return self.head + end if method == "HEAD" else self.head + end + self.body

    def http2_fields(self) -> list[tuple[str, str]]:
        return [(":status", str(self.status)), *((a.lower(), b) for a, b in self.fields)]
