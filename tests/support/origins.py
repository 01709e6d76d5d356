"""Servers on loopback that do as a test says and remember what they saw."""

import select
import socket
import threading
from contextlib import ExitStack, contextmanager, suppress

import pytest

from tests.support.messages import Request, response
from tests.support.ports import reserved_port
from tests.support.stream import Stream
from tests.support.waiting import wait_until

HELLO = b"hello from the origin\n"


def echo(stream):
    while data := stream.read_some():
        stream.send(data)


def say_hello(request):
    assert request.body is not None  # take the upload before answering
    return response(HELLO)


def serve_files(files):
    """An app that answers from a dict of paths and bodies."""

    def app(request):
        body = files.get(request.target)
        return response(status=404) if body is None else response(body)

    return app


class TcpOrigin:
    """Calls `script(stream)` in a thread for each connection. A test may replace `script`.

    Its port is reserved at every address, so a second origin can have it at another.
    """

    def __init__(self, script=echo, *, address="127.0.0.1", port=0, tls=None):
        self.script = script
        self.connections = []
        self._tls = tls
        self._finished = []
        self._accepting = threading.Lock()
        self._held = ExitStack()
        self._listener = listen(address, port or self._held.enter_context(reserved_port()))
        self._listener.setblocking(False)
        self.port = self._listener.getsockname()[1]
        self._stop, self._stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._accept_until_stopped, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop.close()
        self._thread.join()
        self._stopped.close()
        self._listener.close()
        self._held.close()
        for stream in self.connections:
            stream.close()

    def authority(self, host="api.example.com"):
        return f"{host}:{self.port}"

    def url(self, host="api.example.com", path="/"):
        return f"{'https' if self._tls else 'http'}://{self.authority(host)}{path}"

    def dialled(self):
        """How many connections have been made, counting any that the kernel still holds."""
        self._accept_waiting()
        return len(self.connections)

    def everything_received(self):
        """Wait for every connection to end, and return all that came over them."""
        wait_until(lambda: self.dialled() == len(self._finished), "the origin's connections to end")
        return b"".join(stream.received for stream in self.connections)

    def _accept_until_stopped(self):
        poll = select.poll()
        poll.register(self._listener, select.POLLIN)
        poll.register(self._stopped, select.POLLIN)
        while self._stopped.fileno() not in dict(poll.poll()):
            self._accept_waiting()

    def _accept_waiting(self):
        with self._accepting, suppress(BlockingIOError, ConnectionError):
            while True:
                sock, _ = self._listener.accept()
                sock.setblocking(True)
                stream = Stream(sock)
                self.connections.append(stream)
                threading.Thread(target=self._serve, args=[stream], daemon=True).start()

    def _serve(self, stream):
        try:
            with suppress(OSError, EOFError):  # a peer may leave at any point
                if self._tls:
                    stream.start_tls(self._tls, server_side=True)
                self.script(stream)
        finally:
            stream.sock.close()
            self._finished.append(stream)


class HttpOrigin(TcpOrigin):
    """Calls `app(request)` for each request. A test may replace `app`.

    An app returns the bytes of its reply, or writes to `request.stream` and returns None,
    which closes the connection.
    """

    def __init__(self, app=say_hello, **where):
        self.app = app
        self.requests = []
        super().__init__(self._converse, **where)

    def _converse(self, stream):
        while True:
            request = Request(stream)
            self.requests.append(request)
            reply = self.app(request)
            if reply is None:
                return
            stream.send(reply)
            for _ in request.pieces:
                pass


def listen(address, port=0, backlog=4096):
    """A listening socket. Skips the test where this loopback address does not exist."""
    require_address(address)
    return socket.create_server((address, port), family=_family(address), backlog=backlog)


def require_address(address):
    with socket.socket(_family(address)) as sock:
        try:
            sock.bind((address, 0))
        except OSError:
            pytest.skip(f"this system has no loopback address {address}")


@contextmanager
def black_hole(address, port=0):
    """A port that never answers: its backlog is full, so the kernel drops each new SYN."""
    with ExitStack() as stack:
        where = stack.enter_context(listen(address, port, backlog=0)).getsockname()
        for _ in range(8):
            try:
                stack.enter_context(socket.create_connection(where, timeout=0.2))
            except TimeoutError:
                break
        else:
            pytest.skip("this system does not drop connections to a full backlog")
        yield where[1]


def _family(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET
