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
from egressgate.addon.http_layer import GatedHttpLayer, to_response
from egressgate.addon.session import Session
from egressgate.gate.gate import Gate
from egressgate.gate.permit import Permit
from egressgate.gate.refusal import Refusal, dial_error, refusal
from egressgate.net.dial import Dialer
from egressgate.net.poller import make_poller
from egressgate.net.sockets import Socket, wrapped


class Hooks:
    def __init__(self) -> None:
        self.gate: Gate | None = None  # until there is one, every client is turned away
        self.dialer = Dialer(make_poller())
        self._sessions: dict[str, Session] = {}

    def client_connected(self, client: connection.Client) -> None:
        earlier, client.error = client.error, "egressgate is not guarding this listener"
        if self.gate and isinstance(client.proxy_mode, RegularMode):
            who = self.gate.clients.get(client.peername[0])
            self._sessions[client.id] = Session(self.gate, who, client, self.gate.admit(who))
            client.error = earlier

    def client_disconnected(self, client: connection.Client) -> None:
        if session := self._sessions.pop(client.id, None):
            session.end()
            if not session.turned_away:
                session.client.connections -= 1

    def next_layer(self, data: NextLayer) -> None:
        data.layer = GatedHttpLayer(data.context, self._sessions[data.context.client.id])

    async def http_connect(self, flow: http.HTTPFlow) -> None:
        await self._ask(flow)

    async def requestheaders(self, flow: http.HTTPFlow) -> None:
        if permit := await self._ask(flow):
            request = self._sessions[flow.client_conn.id].request
            if request and request.upgrade:
                flow.request.headers["Connection"] = "Upgrade"
                flow.request.headers["Upgrade"] = request.upgrade
            permit.bytes_up = len(assemble_request_head(flow.request))
            flow.request.stream = _counter(permit, "bytes_up")

    async def server_connect(self, data: ServerConnectionHookData) -> None:
        earlier, data.server.error = data.server.error, "egressgate has not allowed this connection"
        session = self._sessions.get(data.client.id)
        permit = session and session.permit_for(data.server.address)
        if session and permit and not earlier:
            try:
                dialled.set(await self._dial(permit))
            except OSError as error:
                session.fail(dial_error(error.errno or 0))
            else:
                data.server.error = None

    def tls_failed_server(self, data: tls.TlsData) -> None:
        if session := self._sessions.get(data.context.client.id):
            is_certificate = "Certificate verify failed" in (data.conn.error or "")
            session.fail("tls_certificate_error" if is_certificate else "tls_protocol_error")

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        session = self._sessions.get(flow.client_conn.id)
        if not (session and session.permit and session.request and flow.response):
            return
        if flow.response.status_code == 101 and not session.request.upgrade:
            session.fail("http_protocol_error")
            flow.kill()
            return
        permit = session.permit
        permit.status = flow.response.status_code
        permit.address = flow.server_conn.peername and flow.server_conn.peername[0]
        permit.bytes_down += len(assemble_response_head(flow.response))
        flow.response.stream = _counter(permit, "bytes_down")

    def response(self, flow: http.HTTPFlow) -> None:
        session = self._sessions.get(flow.client_conn.id)
        if session and session.permit and session.permit.status != 101:
            session.gate.close(session.permit)

    def error(self, flow: http.HTTPFlow) -> None:
        session = self._sessions.get(flow.client_conn.id)
        if session and session.permit and flow.client_conn.connected:
            if session.permit.status:
                session.gate.close(session.permit, "http_response_incomplete")
            else:
                session.fail("connection_terminated")

    async def _ask(self, flow: http.HTTPFlow) -> Permit | None:
        session = self._sessions.get(flow.client_conn.id)
        earlier = flow.response
        flow.response = to_response(refusal("internal_error", None, None, None), None)
        if not (session and session.request) or flow.is_replay:
            return None
        request = session.request
        outcome = await session.ask(request)
        _show(flow, outcome)
        if isinstance(outcome, Refusal):
            flow.response = to_response(outcome, request)
            return None
        flow.response = earlier
        if earlier:  # another addon has answered, perhaps to refuse, and we must not undo that
            outcome.status = earlier.status_code
            session.gate.close(outcome)
            return None
        return outcome

    async def _dial(self, permit: Permit) -> socket.socket:
        result: asyncio.Future[socket.socket] = asyncio.get_running_loop().create_future()

        def connected(sock: Socket, address: str) -> None:
            self.dialer.poller.unwatch(sock.fileno())
            permit.address = address
            if result.cancelled():
                sock.close()
            else:
                result.set_result(wrapped(sock))

        def failed(number: int) -> None:
            if not result.cancelled():
                result.set_exception(OSError(number, "the dial failed"))

        dial = self.dialer.dial(permit.addresses, permit.port, connected, failed)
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
        reason = dict(outcome.fields).get("X-Deny-Reason", "")
        decision, note = "deny" if reason else "failed", outcome.phrase
    flow.metadata["egressgate"] = {"decision": decision, "reason": reason}
    flow.comment = f"egressgate: {decision} {reason}".strip() + (f" ({note})" if note else "")
    flow.marked = {"deny": ":no_entry:", "report-only": ":warning:"}.get(decision, "")


def _counter(permit: Permit, total: str) -> Callable[[bytes], list[bytes]]:
    def count(chunk: bytes) -> list[bytes]:
        setattr(permit, total, getattr(permit, total) + len(chunk))
        return [chunk] if chunk else []  # an empty chunk would end a chunked body

    return count
