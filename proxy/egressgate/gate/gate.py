"""The gate.

Whatever carries traffic asks here first, and gets a `Permit` or a `Refusal`. In order: the client
is let in, the name is allowed, all names agree, the log works, the name is looked up, an address
passes, the decision is in the log. An error of ours at any step refuses.
"""

import asyncio
import logging
import socket
from collections.abc import Callable
from time import monotonic

from egressgate.gate.clients import Client, Clients
from egressgate.gate.journal import Journal
from egressgate.gate.permit import Permit
from egressgate.gate.refusal import Refusal, failure, refusal
from egressgate.gate.resolver import Answer, Resolver
from egressgate.log.records import Kind
from egressgate.rules.host import Host, is_address
from egressgate.rules.policy import Policy, Reason
from egressgate.wire.head import BadMessage
from egressgate.wire.opening import Opening
from egressgate.wire.request import Request

logger = logging.getLogger(__name__)

type Outcome = Permit | Refusal

_LOG_FAILING = "the decision log cannot be written"


class Gate:
    def __init__(
        self, policy: Policy, journal: Journal, resolver: Resolver, clients: Clients
    ) -> None:
        self.journal = journal
        self.clients = clients
        self.own_ports: set[int] = set()
        self.permits: dict[str, Permit] = {}
        self._resolver = resolver
        self._lookups: set[asyncio.Task[Outcome]] = set()
        self.enforce(policy)

    def enforce(self, policy: Policy) -> None:
        """Put a policy in force, and cut just the connections that it refuses."""
        self.policy = policy
        self._is_open = policy.is_open
        for permit in self._innermost_first():
            client_stays = permit.client.is_trusted or not self._is_open
            if not (client_stays and policy.lets_through(policy.judge(permit.host))):
                self._cut(permit, "policy_changed")

    def ask(
        self,
        client: Client,
        request: Request,
        tunnel: Permit | None,
        cut: Callable[[], None],
        answer: Answer | None = None,
    ) -> Outcome | asyncio.Task[Outcome]:
        """Decide a request. The outcome comes as a task only if it has to wait for a lookup.

        Do not cancel that task: a lookup that has left must end up in the log.
        """
        try:
            return self._decide(client, request, tunnel, cut, answer)
        except Exception:
            logger.exception("Refused a request because of an error in the proxy.")
            return self._deny(client, "internal_error", request, tunnel)

    def check_opening(self, tunnel: Permit, opening: Opening) -> bool:
        """Whether a tunnel's first bytes may be relayed. If not, the tunnel has been closed here.

        HTTP is never relayed: each of its requests is asked for, with the tunnel as its parent.
        """
        name, carries_tcp = opening.server_name, self.carries_tcp(tunnel)
        reason: Reason
        kind: Kind
        detail: str | None
        if opening.protocol != "tls":
            if carries_tcp:
                return True
            reason, kind, detail = "protocol_not_allowed", "tcp", opening.detail
        elif name == tunnel.host or (name is None and (carries_tcp or is_address(tunnel.host))):
            return True
        else:
            reason, kind, detail = (
                "host_mismatch",
                "tls",
                None if name else "the TLS hello has no name",
            )
        self._refuse(
            tunnel.client,
            reason,
            name or tunnel.host,
            tunnel.port,
            kind,
            tunnel=tunnel,
            detail=detail,
        )
        self.close(tunnel, reason)
        return False

    def carries_tcp(self, permit: Permit) -> bool:
        return (permit.host, permit.port) in self.policy.tcp_targets

    def admit(self, client: Client) -> Refusal | None:
        """Count a new connection, or refuse it. The caller takes it off the count when it ends."""
        if client.connections >= self.clients.limit:
            return self._refuse(client, "overloaded", None, None, "tcp")
        client.connections += 1
        return None

    def reject(self, client: Client, problem: BadMessage, tunnel: Permit | None) -> Refusal:
        """Refuse what could not be read as a request."""
        host, port = (tunnel.host, tunnel.port) if tunnel else (None, None)
        return self._refuse(
            client,
            "invalid_request",
            host,
            port,
            "http",
            tunnel=tunnel,
            detail=problem.detail,
            status=problem.status,
        )

    def fail(self, permit: Permit, error: str) -> Refusal:
        """Close a permit whose origin gave no reply, and say so in its place."""
        reply = failure(error, permit.host)
        permit.status = reply.status
        self.close(permit, error)
        return reply

    def close(self, permit: Permit, error: str | None = None) -> None:
        """Take a permit back. Only the first time counts."""
        if self.permits.pop(permit.id, None) is None:
            return
        if tunnel := permit.tunnel:
            tunnel.bytes_up += permit.bytes_up
            tunnel.bytes_down += permit.bytes_down
        try:
            self.journal.close(permit, error)
        except Exception:
            logger.exception("Could not log the end of a connection.")

    async def shut(self) -> None:
        """End everything that is under way, and log it."""
        await self._resolver.close()
        await asyncio.gather(*self._lookups)
        for permit in self._innermost_first():
            self._cut(permit, "shutdown")

    @property
    def is_busy(self) -> bool:
        return bool(self.permits or self._lookups)

    def _decide(
        self,
        client: Client,
        request: Request,
        tunnel: Permit | None,
        cut: Callable[[], None],
        answer: Answer | None,
    ) -> Outcome | asyncio.Task[Outcome]:
        host, policy, writer = request.host, self.policy, self.journal.writer
        if not (client.is_trusted if self._is_open else client.is_welcome):
            return self._deny(client, "client_not_allowed", request, tunnel)
        verdict = policy.judge(host)
        if not (verdict.allowed or policy.lets_through(verdict)):
            return self._deny(client, verdict.reason, request, tunnel, verdict.rule)
        if request.other_host:
            return self._deny(client, "host_mismatch", request, tunnel)
        if writer.backlog and not writer.recover():
            return self._deny(client, "internal_error", request, tunnel, detail=_LOG_FAILING)

        now = monotonic()
        answer = answer or (Answer(tunnel.addresses) if tunnel else self._resolver.known(host, now))
        if answer is None:
            task = asyncio.create_task(self._ask_after_lookup(client, request, cut))
            self._lookups.add(task)
            task.add_done_callback(self._lookups.discard)
            return task
        if answer.refused:
            return self._deny(client, "private_dest_ip", request, tunnel, address=answer.refused)
        if request.port in self.own_ports and (
            own := next(filter(_is_local, answer.addresses), None)
        ):
            detail = "the proxy's own ports are never reachable through it"
            return self._deny(
                client, "private_dest_ip", request, tunnel, address=own, detail=detail
            )

        permit = Permit("", client, host, request.port, verdict, answer.addresses, now, tunnel, cut)
        is_logged = self.journal.allow(permit, request.method)
        self.permits[permit.id] = permit
        if not is_logged:
            permit.status = 503
            self.close(permit, "log_failed")
            return refusal("internal_error", host, _LOG_FAILING, None)
        if answer.error:
            return self.fail(permit, answer.error)
        if (
            request.upgrade
            and request.upgrade.lower() != b"websocket"
            and not self.carries_tcp(permit)
        ):
            request.upgrade = None  # h2c, for one, would carry names that we could not see
        return permit

    async def _ask_after_lookup(
        self, client: Client, request: Request, cut: Callable[[], None]
    ) -> Outcome:
        try:
            answer = await self._resolver.look_up(request.host)
        except Exception:
            logger.exception("Refused a request because of an error in the resolver.")
            return self._deny(client, "internal_error", request, None)
        outcome = self.ask(client, request, None, cut, answer)  # the policy may have changed
        assert not isinstance(outcome, asyncio.Task)
        return outcome

    def _innermost_first(self) -> list[Permit]:
        """A request closes before its tunnel, so that the tunnel's record counts its bytes."""
        return list(reversed(self.permits.values()))

    def _cut(self, permit: Permit, error: str) -> None:
        self.close(permit, error)
        if permit.tunnel:
            self.close(permit.tunnel, error)
        permit.cut()

    def _deny(
        self,
        client: Client,
        reason: Reason,
        request: Request,
        tunnel: Permit | None,
        rule: str | None = None,
        address: str | None = None,
        detail: str | None = None,
    ) -> Refusal:
        host = request.other_host if reason == "host_mismatch" else request.host
        kind: Kind = "connect" if request.method == "CONNECT" else "http"
        return self._refuse(
            client, reason, host, request.port, kind, request.method, tunnel, rule, address, detail
        )

    def _refuse(
        self,
        client: Client,
        reason: Reason,
        host: Host | None,
        port: int | None,
        kind: Kind,
        method: str | None = None,
        tunnel: Permit | None = None,
        rule: str | None = None,
        address: str | None = None,
        detail: str | None = None,
        status: int | None = None,
    ) -> Refusal:
        try:
            if self.journal.deny(
                client, reason, rule, host, port, kind, method, tunnel, address, detail
            ):
                return refusal(reason, host, detail, status)
        except Exception:
            logger.exception("Could not log a refusal.")
        return refusal("internal_error", host, _LOG_FAILING, None)


def _is_local(address: str) -> bool:
    """Whether this machine has the address. Binding a socket sends nothing."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        try:
            probe.bind((address, 0))
        except OSError:
            return False
    return True
