"""The hooks. Each passes a question to the gate, or an answer to the engine.

mitmproxy logs an exception in a hook and carries on, so each hook refuses first and allows last.
"""

import asyncio
import socket
from collections.abc import Callable

from mitmproxy import connection, http, tls
from mitmproxy.net.http.http1 import assemble_request_head, assemble_response_head
from mitmproxy.proxy.layer import NextLayer
from mitmproxy.proxy.mode_specs import RegularMode
from mitmproxy.proxy.server_hooks import ServerConnectionHookData

from egressgate.addon.compat.dial import dialled
from egressgate.addon.http1_layer import Http1Layer
from egressgate.addon.messages import to_response
from egressgate.addon.session import Passage, Session
from egressgate.addon.tls_layer import CertificateWanted
from egressgate.gate.permit import Permit
from egressgate.gate.refusal import Refusal, dial_error, refusal
from egressgate.gate.service import Service
from egressgate.net.dial import DIAL_SECONDS
from egressgate.net.sockets import Socket, wrapped


class Hooks:
    def __init__(self) -> None:
        self.service: Service | None = None  # until there is one, every client is turned away
        self.sessions: dict[str, Session] = {}

    def admit(self, client: connection.Client) -> bool:
        """Start a session for a new connection, if there is a gate for it."""
        if not (self.service and isinstance(client.proxy_mode, RegularMode)):
            return False
        gate, upstream = self.service.gate, self.service.dialer.upstream
        who = gate.clients.get(client.peername[0])
        self.sessions[client.id] = Session(gate, who, upstream, gate.admit(who), client.id)
        return True

    def client_disconnected(self, client: connection.Client) -> None:
        if session := self.sessions.pop(client.id, None):
            session.end()

    def next_layer(self, data: NextLayer) -> None:
        data.layer = Http1Layer(data.context, self.sessions[data.context.client.id])

    async def http_connect(self, flow: http.HTTPFlow) -> None:
        passage = await self._ask(flow)
        if passage and passage.permit and passage.session.gate.opens_tls(passage.permit):
            passage.session.spare = await self._dial(passage)

    async def requestheaders(self, flow: http.HTTPFlow) -> None:
        passage = await self._ask(flow)
        if passage and passage.request and (permit := passage.permit):
            if upgrade := passage.request.upgrade:
                flow.request.headers["Connection"] = "Upgrade"
                flow.request.headers["Upgrade"] = upgrade
            permit.bytes_up = len(assemble_request_head(flow.request))
            flow.request.stream = _counter(permit, "bytes_up")

    async def server_connect(self, data: ServerConnectionHookData) -> None:
        earlier, data.server.error = data.server.error, "egressgate has not allowed this connection"
        session = self.sessions.get(data.client.id)
        if session and not earlier and (passage := session.passage_to(data.server.address)):
            session.origin_error = None
            if sock := session.take_spare() or await self._dial(passage):
                dialled.set(sock)
                data.server.error = None

    def tls_start_server(self, data: tls.TlsData) -> None:
        """The engine would wait for a handshake for as long as the connection may idle."""
        session, server = self.sessions.get(data.context.client.id), data.conn

        def give_up() -> None:
            if session and server.connected and not server.tls_established:
                session.origin_error = "connection_timeout"
                session.abort(server)

        asyncio.get_running_loop().call_later(DIAL_SECONDS, give_up)

    def tls_failed_server(self, data: tls.TlsData) -> None:
        if (session := self.sessions.get(data.context.client.id)) and not session.origin_error:
            is_certificate = "Certificate verify failed" in (data.conn.error or "")
            session.origin_error = (
                "tls_certificate_error" if is_certificate else "tls_protocol_error"
            )

    async def egressgate_certificate(self, wanted: CertificateWanted) -> None:
        await wanted.make()

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        passage = self._passage(flow)
        if not (passage and passage.request and (permit := passage.permit) and flow.response):
            return
        if flow.response.status_code == 101 and not passage.request.upgrade:
            passage.fail("http_protocol_error")
            flow.kill()
            return
        permit.status = flow.response.status_code
        permit.address = flow.server_conn.peername and flow.server_conn.peername[0]
        permit.bytes_down += len(assemble_response_head(flow.response))
        flow.response.stream = _counter(permit, "bytes_down")

    def response(self, flow: http.HTTPFlow) -> None:
        passage = self._passage(flow)
        if passage and passage.permit and passage.permit.status != 101:
            passage.is_answered = True
            if flow.request.timestamp_end:  # or else the rest of the upload has to be counted
                passage.close()

    def error(self, flow: http.HTTPFlow) -> None:
        passage = self._passage(flow)
        if passage and passage.permit and flow.client_conn.connected:
            if passage.permit.status:
                passage.close("http_response_incomplete")
            else:
                passage.fail(passage.session.origin_error or "connection_terminated")

    def _passage(self, flow: http.HTTPFlow) -> Passage | None:
        session = self.sessions.get(flow.client_conn.id)
        return session.passages.get(flow.request) if session and not flow.is_replay else None

    async def _ask(self, flow: http.HTTPFlow) -> Passage | None:
        """The flow's passage, if it may go on."""
        earlier = flow.response
        flow.response = to_response(refusal("internal_error", None, None, None), None)
        if not (passage := self._passage(flow)):
            return None
        request = passage.request
        outcome = await passage.session.ask(passage, request) if request else passage.failure
        assert outcome
        _show(flow, outcome)
        if isinstance(outcome, Refusal):
            flow.response = to_response(outcome, request)
            return None
        flow.response = earlier
        if earlier:  # another addon has answered, perhaps to refuse, and we must not undo that
            outcome.status = earlier.status_code
            passage.close()
            return None
        return passage

    async def _dial(self, passage: Passage) -> socket.socket | None:
        permit, session = passage.permit, passage.session
        assert permit
        assert self.service
        dialer = self.service.dialer
        result: asyncio.Future[socket.socket | None] = asyncio.get_running_loop().create_future()

        def connected(sock: Socket, address: str) -> None:
            dialer.poller.unwatch(sock.fileno())
            permit.address = address
            if result.cancelled():
                sock.close()
            else:
                result.set_result(wrapped(sock))

        def failed(cause: int | str) -> None:
            session.origin_error = dial_error(cause)
            if not result.cancelled():
                result.set_result(None)

        through_to = None if passage.upstream else permit.host
        dial = dialer.dial(permit.addresses, permit.port, connected, failed, through_to)
        try:
            return await result
        finally:
            dial.cancel()


def _show(flow: http.HTTPFlow, outcome: Permit | Refusal) -> None:
    """Put the verdict where mitmweb and mitmproxy show it, and where other addons can read it."""
    if isinstance(outcome, Permit):
        verdict = outcome.verdict
        decision, reason = "allow" if verdict.allowed else "report-only", str(verdict.reason)
        note: str | None = verdict.rule
    else:
        reason = outcome.reason or ""
        decision, note = "deny" if reason else "failed", outcome.phrase
    flow.metadata["egressgate"] = {"decision": decision, "reason": reason}
    flow.comment = f"egressgate: {decision} {reason}".strip() + (f" ({note})" if note else "")
    flow.marked = {"deny": ":no_entry:", "report-only": ":warning:"}.get(decision, "")


def _counter(permit: Permit, total: str) -> Callable[[bytes], list[bytes]]:
    def count(chunk: bytes) -> list[bytes]:
        setattr(permit, total, getattr(permit, total) + len(chunk))
        return [chunk] if chunk else []  # an empty chunk would end a chunked body

    return count
