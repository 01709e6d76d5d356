"""The origin for what nginx would make too costly: tunnels and uploads.

A real TLS handshake, and encrypting bulk, cost an origin several times what relaying them costs a
proxy, which would then sit idle. So this one answers a ClientHello by sending it back, which also
proves that it came through whole. Then it takes orders, each to read so many bytes and to send so
many. To a proxy that does not open TLS, those are as opaque as TLS records.

An upload is counted and dropped, and the reply comes after its last byte. There is also a download,
for when nginx has to stay free for small requests, or the size is chosen.
"""

import select
import socket
import struct
import sys

from bench.background import give_way
from bench.loop import Loop, Task
from bench.nginx import BACK_PORT, BULK_SIZE, SIZED_PATH, TLS_PORT, UPLOAD_PATH
from bench.stream import Stream

TUNNEL_PORT, HTTP_PORT = TLS_PORT, BACK_PORT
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
        path = head.split(b" ", 2)[1]
        if length:
            if stall := float(path.partition(UPLOAD_PATH)[2] or 0):
                yield stall
            yield from stream.skip(length)
            count = b"%d" % length
            yield from stream.send(_OK % len(count) + count)
        else:
            size = int(path.partition(SIZED_PATH)[2] or BULK_SIZE)
            yield from stream.send(_OK % size)
            yield from stream.send_filler(size)
        if b"\r\nconnection: close" in head:
            return


def _serve(stream: Stream, port: int) -> Task[None]:
    with stream:
        try:
            yield from (_tunnel if port == TUNNEL_PORT else _http)(stream)
        except EOFError, ConnectionError:
            pass


def _accept(loop: Loop, port: int) -> Task[None]:
    # Every address of the private network is a loopback one. nginx has port 443 at one of them.
    with socket.create_server(("", port), backlog=4096, reuse_port=True) as listener:
        readable = listener, select.EPOLLIN
        while True:
            yield readable
            sock = listener.accept()[0]
            sock.setblocking(False)
            loop.spawn(_serve(Stream(sock), port))


def main() -> None:
    if "--give-way" in sys.argv:
        give_way()
    loop = Loop()
    for port in TUNNEL_PORT, HTTP_PORT:
        loop.spawn(_accept(loop, port))
    loop.run()


if __name__ == "__main__":
    main()
