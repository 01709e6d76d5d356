"""A client's TLS in the engine, opened by the same code and certificates as in the listener."""

import ssl
from collections.abc import Callable
from dataclasses import dataclass

from mitmproxy.proxy import commands, events, tunnel
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator, Layer

from egressgate.addon.session import Session
from egressgate.gate.inspector import ABANDONED
from egressgate.net.tls_session import TlsSession
from egressgate.rules.host import Host


@dataclass
class CertificateWanted:
    session: Session
    host: Host
    context: ssl.SSLContext | None = None

    async def make(self) -> None:
        session = self.session
        assert session.gate.inspector
        self.context = await session.gate.inspector.certificates.make(
            self.host, session.client.usage, is_allowed=session.tunnel is not None
        )


@dataclass
class EgressgateCertificateHook(commands.StartHook):
    """A layer cannot wait for a thread, but it can wait for a hook."""

    wanted: CertificateWanted


class OpenedLayer(tunnel.TunnelLayer):
    _tls: TlsSession

    def __init__(
        self,
        context: Context,
        session: Session,
        host: Host,
        inner: Callable[[Context], Layer],
        established: TlsSession | None = None,
    ) -> None:
        super().__init__(context, context.client, context.client)
        self._session = session
        self._host = host
        self._inner = inner
        self._established = established
        self._error: OSError = ConnectionAbortedError()
        self._has_spoken = False

    def start_handshake(self) -> CommandGenerator[None]:
        if self._established:
            self._tls = self._established
            yield from self._handle_event(events.DataReceived(self.conn, b""))
            return
        wanted = CertificateWanted(self._session, self._host)
        yield EgressgateCertificateHook(wanted)
        assert wanted.context
        self._tls = TlsSession(wanted.context)

    def receive_handshake_data(self, data: bytes) -> CommandGenerator[tuple[bool, str | None]]:
        try:
            is_done = self._tls.shake(data)
        except ssl.SSLError as error:
            self._error = error
            return False, "the handshake failed"
        finally:
            if unsent := self._tls.unsent():
                yield commands.SendData(self.conn, unsent)
        if is_done:
            assert self._session.gate.inspector
            self._session.gate.inspector.certificates.trim_sessions(self._host)
            client, server = self.context.client, self.context.server
            client.alpn = b"h2" if self._tls.is_http2 else b"http/1.1"
            client.alpn_offers = [client.alpn]  # what the origin is offered
            client.tls = server.tls = True
            self.child_layer = self._inner(self.context)
            yield from self.receive_data(b"")
        return is_done, None

    def on_handshake_error(self, err: str) -> CommandGenerator[None]:
        session, gate = self._session, self._session.gate
        assert gate.inspector
        error = gate.inspector.diagnose(session.client.address, self._host, self._error)
        if session.tunnel:
            gate.close(session.tunnel, error)
        self._event_queue.clear()
        self.child_layer = _Nothing(self.context)
        yield from super().on_handshake_error(err)

    def receive_data(self, data: bytes) -> CommandGenerator[None]:
        if self._tls.has_ended:
            return
        if plain := self._tls.decrypt(data):
            self._has_spoken = True
            yield from self.event_to_child(events.DataReceived(self.conn, plain))
        if self._tls.has_ended:
            yield from self._client_ended()

    def receive_close(self) -> CommandGenerator[None]:
        if not self._tls.has_ended:
            yield from self._client_ended()

    def _client_ended(self) -> CommandGenerator[None]:
        if not self._has_spoken and (tunnel := self._session.tunnel):
            self._session.gate.close(tunnel, ABANDONED)
        yield from super().receive_close()

    def send_data(self, data: bytes) -> CommandGenerator[None]:
        try:
            yield commands.SendData(self.conn, self._tls.encrypt(data))
        except ssl.SSLError:
            yield commands.CloseConnection(self.conn)

    def send_close(self, command: commands.CloseConnection) -> CommandGenerator[None]:
        if not self._session.was_cut_short:
            yield commands.SendData(self.conn, self._tls.goodbye())
        # Inside a CONNECT, the engine would turn a half-close into a whole one.
        if not (isinstance(command, commands.CloseTcpConnection) and command.half_close):
            yield command


class _Nothing(Layer):
    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        yield from ()
