"""TLS that acts as a plain socket does, so that one test can run over either.

A close or a half-close sends close_notify, and an end without one reads as a reset. Unlike
`ssl.SSLSocket`, it can read after a half-close, and one thread may read while another writes.
"""

import socket
import ssl
import threading
from contextlib import suppress

_BATCH = 64 * 1024


class TlsSocket:
    def __init__(self, sock, context, **how):
        self._sock = sock
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self._incoming, self._outgoing, **how)
        self._using_tls, self._sending = threading.Lock(), threading.RLock()
        self._ending = threading.Lock()
        self._unsent = self._early = b""
        self._owes_goodbye = True
        try:
            self._until_done(self.tls.do_handshake)
        finally:
            self._flush()

    def __getattr__(self, name):
        return getattr(self._sock, name)

    def setsockopt(self, level, option, value):
        self._owes_goodbye &= option != socket.SO_LINGER
        self._sock.setsockopt(level, option, value)

    def recv(self, size):
        if self._early:
            data, self._early = self._early[:size], self._early[size:]
            return data
        try:
            return self._until_done(self.tls.read, size)
        except ssl.SSLZeroReturnError:
            return b""

    def send(self, data):
        """What the socket does not take at once is kept for the next call of any kind."""
        with self._sending:
            self._flush()
            with self._using_tls:
                count = self.tls.write(data[:_BATCH])
            with suppress(BlockingIOError, TimeoutError):
                self._flush()
            return count

    def sendall(self, data):
        view = memoryview(data)
        while view:
            view = view[self.send(view) :]
        self._flush()

    def say_goodbye(self):
        """Send close_notify, and leave the connection under it open."""
        if self._owes_goodbye:
            self._owes_goodbye = False
            with self._using_tls, suppress(ssl.SSLError):
                with suppress(ssl.SSLError):  # `unwrap` fails on data that has not been read
                    while data := self.tls.read(_BATCH):
                        self._early += data
                self.tls.unwrap()
            self._flush()

    def end_raggedly(self):
        self._owes_goodbye = False
        self._sock.shutdown(socket.SHUT_WR)

    def shutdown(self, how):
        if how == socket.SHUT_RDWR and self._unsent:  # the peer is not reading, so do not wait
            self._owes_goodbye = False
        with self._ending:  # the peer's answer to the goodbye can make another thread close
            self.say_goodbye()
            self._sock.shutdown(how)

    def close(self):
        with self._ending:
            with suppress(OSError):
                self.say_goodbye()
            self._sock.close()

    def _flush(self):
        with self._sending:
            with self._using_tls:
                self._unsent += self._outgoing.read()
            while self._unsent:
                self._unsent = self._unsent[self._sock.send(self._unsent) :]

    def _until_done(self, step, *arguments):
        while True:
            with self._using_tls, suppress(ssl.SSLWantReadError):
                return step(*arguments)
            if self._sending.acquire(blocking=False):  # or else another thread is flushing
                with suppress(OSError):
                    self._flush()
                self._sending.release()
            if not (data := self._sock.recv(_BATCH)):
                raise ConnectionResetError("TLS ended without close_notify")
            with self._using_tls:
                self._incoming.write(data)


class SocketLike:
    """Stands for an `ssl.SSLContext` wherever a `Stream` or an origin takes one."""

    def __init__(self, context):
        self._context = context

    def wrap_socket(self, sock, **how):
        return TlsSocket(sock, self._context, **how)
