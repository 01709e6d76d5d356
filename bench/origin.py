"""The origin for what nginx would make too costly: tunnels and uploads.

A real TLS handshake, and encrypting bulk, cost an origin several times what relaying them costs a
proxy, which would then sit idle. So this one answers a ClientHello by sending it back, which also
proves that it came through whole. Then it takes orders, each to read so many bytes and to send so
many. To a proxy that does not open TLS, those are as opaque as TLS records.

An upload is counted and dropped, and the reply comes after its last byte. There is also a download,
for when nginx has to stay free for small requests.
"""

import select
import socket
import struct

from bench.background import give_way
from bench.loop import Loop, Task
from bench.nginx import BULK_SIZE
from bench.stream import Stream

TUNNEL_PORT = 443
HTTP_PORT = 8080
ORDER = struct.Struct("!QQ")  # bytes up, bytes down

_OK = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n"


def _tunnel(stream: Stream) -> Task[None]:
    header = yield from stream.peek(5)
    yield from stream.send((yield from stream.read(5 + int.from_bytes(header[3:]))))
    while True:
        up, down = ORDER.unpack((yield from stream.read(ORDER.size)))
        yield from stream.skip(up)
        yield from stream.send_filler(down)


def _http(stream: Stream) -> Task[None]:
    while True:
        head, length = yield from stream.read_head()
        if length:
            yield from stream.skip(length)
            count = b"%d" % length
            yield from stream.send(_OK % len(count) + count)
        else:
            yield from stream.send(_OK % BULK_SIZE)
            yield from stream.send_filler(BULK_SIZE)
        if b"\r\nconnection: close" in head:
            return


def _serve(stream: Stream, port: int) -> Task[None]:
    with stream:
        try:
            yield from (_tunnel if port == TUNNEL_PORT else _http)(stream)
        except (EOFError, ConnectionError):
            pass


def _accept(loop: Loop, port: int) -> Task[None]:
    # Every address of the private network is a loopback one.
    with socket.create_server(("", port), backlog=4096) as listener:
        readable = listener, select.EPOLLIN
        while True:
            yield readable
            sock = listener.accept()[0]
            sock.setblocking(False)
            loop.spawn(_serve(Stream(sock), port))


def main() -> None:
    give_way()
    loop = Loop()
    for port in TUNNEL_PORT, HTTP_PORT:
        loop.spawn(_accept(loop, port))
    loop.run()


if __name__ == "__main__":
    main()
