"""One client connection. Its state is whichever method reads its stream:

    _read_head    waiting for a request      -> a refusal, or a job
    _read_ahead   the gate or a job is busy  -> next_request, end_with or close
    (a job's)     a body or tunnel is passing
    _discard      the last reply has left    -> close

At most one read is held at a time, so no client can make memory grow.
"""

import logging
import math
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING

from httptools import HttpRequestParser

from egressgate.gate.clients import Client
from egressgate.gate.permit import Outcome, Permit
from egressgate.gate.refusal import Refusal
from egressgate.listener.arrival import Destination
from egressgate.listener.decline import decline
from egressgate.listener.exchange import Exchange
from egressgate.listener.job import Step
from egressgate.listener.origins import MAX_KEPT, Origins
from egressgate.listener.tunnel import Tunnel
from egressgate.net.sockets import Socket
from egressgate.net.stream import Stream, ignore
from egressgate.net.tls import TlsStream
from egressgate.wire.head import HEAD_SECONDS, BadMessage, HeadReader
from egressgate.wire.request import Inside, Request, RequestParser

if TYPE_CHECKING:
    from egressgate.listener.listener import Listener

logger = logging.getLogger(__name__)

LINGER_SECONDS = 30
IDLE_ORIGIN_SECONDS = 60  # address translators forget idle connections without a word
_NOT_REDIRECTED = Destination()


class Connection:
    __slots__ = (
        "_deadline",
        "_heads",
        "_idle_since",
        "_is_asking",
        "_is_closed",
        "_requests",
        "client",
        "destination",
        "gate",
        "is_active",
        "is_silent",
        "job",
        "listener",
        "origins",
        "pipes",
        "poller",
        "stream",
        "tunnel",
        "unread",
    )

    def __init__(self, listener: Listener, sock: Socket, client: Client) -> None:
        self.listener = listener
        self.gate = listener.gate
        self.poller = listener.poller
        self.pipes = listener.pipes
        self.origins = Origins()
        self.job: Step | None = None
        self.unread = b""
        self.is_active = True
        self.is_silent = False
        self.client = client
        self.destination = _NOT_REDIRECTED
        self._heads = HeadReader(HttpRequestParser)
        self._requests = RequestParser()
        self.tunnel: Permit | None = None
        self._is_asking = self._is_closed = False
        self._idle_since = now = monotonic()
        self._deadline = now + HEAD_SECONDS
        self.stream = Stream(sock, client.address, self, self._read_head)

    # Requests

    def _read_head(self, stream: Stream) -> None:
        if data := stream.read():
            self._take(data)
        elif data is None:
            pass
        elif self._heads.partial and not stream.is_broken:
            self.reject(BadMessage("the connection closed in the middle of the head"))
        else:
            self.close()

    def _take(self, data: bytes) -> None:
        try:
            if (whole := self._heads.feed(data)) is None:
                self._deadline = min(self._deadline, monotonic() + HEAD_SECONDS)
                return
            request = self._requests.parse(whole[0])
        except BadMessage as problem:
            self.reject(problem)
            return
        self.ask(request, whole[1])

    def ask(self, request: Request, unread: bytes) -> None:
        self._deadline = math.inf
        self.unread = unread
        self.stream.on_readable = self._read_ahead
        self._is_asking = True
        self.pipes.make_way()
        self.gate.ask(self, request)

    def answered(self, request: Request, outcome: Outcome) -> None:
        self._is_asking = False
        if self._is_closed:
            self.client.usage.connections -= 1
            if isinstance(outcome, Permit):
                self.gate.close(outcome, "client_gone")
            return
        try:
            self._act(request, outcome)
        except Exception:
            self.crashed()

    def _act(self, request: Request, outcome: Outcome) -> None:
        if isinstance(outcome, Refusal):
            # After a refused body or CONNECT, what follows is not a request.
            if request.keep_alive and not request.length and self.client.is_welcome:
                self.stream.write(outcome.to_bytes(request.method, keep_alive=True))
                self.next_request()
            else:
                decline(self, request, outcome)
        elif request.method == "CONNECT":
            self.origins.trim(0)
            self.job = tunnel = Tunnel(self, outcome, request)
            tunnel.dial(is_tunnel=True)
        else:
            self.job = exchange = Exchange(self, outcome, request)
            exchange.start()

    def next_request(self, _: object = None) -> None:
        """Go on to the next request, once the client has taken all of the last reply."""
        self.job = None
        self._deadline = math.inf
        stream = self.stream
        if stream.is_broken:
            self.close()
        elif not stream.is_drained:
            stream.pause()
            stream.on_drained = self.next_request
        elif self.unread:
            stream.pause()
            # One pipelined request a turn, so that a flood of them holds up no one else.
            self.listener.loop.call_soon(self.guarded, self._take_unread_request)
        else:
            stream.on_readable = self._read_head
            stream.on_drained = ignore
            stream.resume()

    def _take_unread_request(self) -> None:
        if not self._is_closed:
            self.is_active = True
            self.stream.on_readable = self._read_head
            self.stream.on_drained = ignore
            self.stream.resume()
            self._take(self.take_unread())

    # Tunnels whose requests are checked one by one

    def enter(self, tunnel: Permit, origin: Stream) -> None:
        self.tunnel, self.job = tunnel, None
        self.origins.keep(tunnel.host, tunnel.port, False, origin)

    def serve_inside(self, inside: Inside, unread: bytes) -> None:
        self.unread = unread
        self._requests = RequestParser(inside)
        self.next_request()

    def serve_opened(self, stream: TlsStream) -> None:
        tunnel = self.tunnel
        assert tunnel
        if not stream.session.is_http2:
            self.listener.newest.add(self.client.usage, self.origins)
            self.serve_inside(Inside(tunnel.host, tunnel.port, tls=True), self.unread)
            return
        self.listener.hand_over(stream, tunnel, self.origins.take(tunnel.host, tunnel.port, False))
        self._is_closed, self.job, self.tunnel = True, None, None
        self.listener.connections.discard(self)

    def make_room_for_origin(self) -> None:
        """Only a client with few connections keeps several origins on each."""
        is_modest = self.client.usage.connections <= self.gate.clients.limit // 64
        self.origins.trim(MAX_KEPT - 1 if is_modest else 0)

    # What the client sends while a job is busy

    def hold(self, unread: bytes) -> None:
        """A job has read all of its request, and this much more."""
        self.unread = unread
        self.stream.on_readable = self._read_ahead
        self.stream.resume()

    def take_unread(self) -> bytes:
        unread, self.unread = self.unread, b""
        return unread

    def discard_input(self) -> None:
        """It has nowhere to go. A client that is stuck sending would never read its reply."""
        self.stream.on_readable = lambda stream: stream.read()
        self.stream.resume()

    def _read_ahead(self, stream: Stream) -> None:
        """Read once, to learn whether the client has left."""
        if self.unread:
            stream.pause()
        elif data := stream.read():
            self.unread = data
        elif stream.is_broken:
            self.close("client_gone")
        elif data is not None and self.job:
            self.job.client_ended()

    def stream_was_reset(self, stream: Stream) -> None:
        if stream is self.stream:
            self.close("client_gone")

    # Time

    def set_deadline(self, seconds: float) -> None:
        self._deadline = monotonic() + seconds

    def clear_deadline(self) -> None:
        self._deadline = math.inf

    def tick(self, now: float) -> None:
        self.is_silent = not self.is_active
        if self.is_active:
            self.is_active, self._idle_since = False, now
        elif now - self._idle_since >= self.listener.idle_timeout:
            self.guarded(self._time_out)
            return
        elif now - self._idle_since >= IDLE_ORIGIN_SECONDS:
            self.origins.trim(0)
        if now >= self._deadline:
            self._deadline = math.inf
            self.guarded(self.job.deadline_passed if self.job else self._time_out)

    def _time_out(self) -> None:
        self.is_active = True
        if self.job:
            self.job.idled()
        elif self._heads.partial:
            self.reject(BadMessage(f"the head did not arrive within {HEAD_SECONDS} s", 408))
        else:
            self.close("idle_timeout")

    # Ends

    def reject(self, problem: BadMessage) -> None:
        self.end_with(self.gate.reject(self, problem, *self.destination).to_bytes())

    def end_with(self, last: bytes, error: str | None = None) -> None:
        """Send the last bytes, and close once the client has.

        Closing with its bytes unread would reset it, and could lose ours (RFC 9112, 9.6).
        """
        self._let_go(error)
        self._heads.partial = None
        stream = self.stream
        stream.pause()
        if last:
            stream.write(last)
        if stream.is_drained:
            self._linger(stream)
        else:
            self._deadline = math.inf
            stream.on_drained = self._linger

    def _linger(self, stream: Stream) -> None:
        if stream.has_ended or stream.is_broken:
            self.close()
        else:
            self._deadline = monotonic() + LINGER_SECONDS
            stream.shut()
            stream.on_readable = self._discard
            stream.resume()

    def _discard(self, stream: Stream) -> None:
        if stream.read() == b"":
            self.close()

    def close(self, error: str | None = None) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        self.stream.close(reset=self.job is not None and self.job.end_would_pass_for_whole)
        self._let_go(error)
        self.listener.connections.discard(self)
        if not self._is_asking:  # a lookup counts until it ends, which bounds their number
            self.client.usage.connections -= 1

    def cut(self) -> None:
        self.close()

    def _let_go(self, error: str | None) -> None:
        job, self.job, self.unread = self.job, None, b""
        if job:
            job.stop(error)
        if self.tunnel:
            self.gate.close(self.tunnel, error)
            self.tunnel = None
            self.listener.newest.discard(self.client.usage, self.origins)
        self.origins.trim(0)

    def guarded[*Args](self, step: Callable[[*Args], None], *args: *Args) -> None:
        """Run a step that does not come from a stream, which would catch its errors."""
        try:
            step(*args)
        except Exception:
            self.crashed()

    def crashed(self) -> None:
        logger.exception("Closed a connection because of an error in the proxy.")
        self.close("proxy_internal_error")
