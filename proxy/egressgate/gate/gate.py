"""The gate.

Whatever carries traffic asks here first, and gets a `Permit` or a `Refusal`. In order: the client
is let in, the name is allowed, all names agree, the log works, the name is looked up, an address
passes, the decision is in the log. An error of ours at any step refuses.

Outcomes are held until the end of the loop's turn. One write then logs them all, and only after it
are they handed out.
"""

import asyncio
import logging
import socket
from functools import lru_cache
from time import monotonic

from egressgate.gate.clients import Client, Clients
from egressgate.gate.journal import Journal
from egressgate.gate.permit import Asker, Outcome, Permit
from egressgate.gate.refusal import Refusal, failure, refusal
from egressgate.gate.resolver import Answer, Resolver
from egressgate.log.records import Kind
from egressgate.rules.host import Host, is_address
from egressgate.rules.policy import Policy, Reason
from egressgate.wire.head import BadMessage
from egressgate.wire.opening import Opening
from egressgate.wire.request import Request

logger = logging.getLogger(__name__)

_LOG_FAILING = "the decision log cannot be written"
_OWN_PORT = "the proxy's own ports are never reachable through it"


class Gate:
    def __init__(
        self, policy: Policy, journal: Journal, resolver: Resolver, clients: Clients
    ) -> None:
        self.journal = journal
        self.clients = clients
        self.own_ports: set[int] = set()
        self.permits: dict[str, Permit] = {}
        self._resolver = resolver
        self._loop = asyncio.get_running_loop()
        self._lookups: set[asyncio.Task[None]] = set()
        self._held: list[tuple[Asker, Request, Outcome]] = []
        self._is_commit_due = self._is_shut = False
        self.enforce(policy)

    # Questions

    def admit(self, client: Client) -> Refusal | None:
        """Count a new connection, or refuse it. The caller takes it off the count when it ends."""
        if client.connections >= self.clients.limit:
            return self._refuse_now(client, None, "tcp", None, "overloaded")
        client.connections += 1
        return None

    def ask(self, asker: Asker, request: Request, answer: Answer | None = None) -> None:
        """Decide a request. The outcome goes to `asker.answered`, never before this returns."""
        try:
            outcome = self._decide(asker, request, answer)
        except Exception:
            outcome = self._own_fault(asker, request)
        if outcome is not None:
            self._held.append((asker, request, outcome))
            if not self._is_commit_due:
                self._commit_soon()

    def check_opening(self, tunnel: Permit, opening: Opening) -> bool:
        """Whether a tunnel's first bytes may be relayed. If not, the tunnel has been closed here.

        HTTP is never relayed: each of its requests is asked for, with the tunnel as its parent.
        """
        name, client = opening.server_name, tunnel.holder.client
        reason: Reason
        if opening.protocol == "tls":
            if name == tunnel.host:
                return True
            if name is None and (is_address(tunnel.host) or self.carries_tcp(tunnel)):
                return True
            reason, detail = "host_mismatch", None if name else "the TLS hello has no name"
            self._refuse_now(client, tunnel, "tls", name, reason, detail)
        elif self.carries_tcp(tunnel):
            return True
        else:
            reason = "protocol_not_allowed"
            self._refuse_now(client, tunnel, "tcp", None, reason, opening.detail)
        self.close(tunnel, reason)
        return False

    def carries_tcp(self, permit: Permit) -> bool:
        return (permit.host, permit.port) in self.policy.tcp_targets

    def reject(self, asker: Asker, problem: BadMessage) -> Refusal:
        """Refuse what could not be read as a request."""
        return self._refuse_now(
            asker.client,
            asker.tunnel,
            "http",
            None,
            "invalid_request",
            problem.detail,
            problem.status,
        )

    def _decide(self, asker: Asker, request: Request, answer: Answer | None) -> Outcome | None:
        """None means that a lookup has begun, after which the question is asked again."""
        host, client, tunnel = request.host, asker.client, asker.tunnel
        if not (client.is_trusted if self._is_open else client.is_welcome):
            return self._deny(asker, request, host, "client_not_allowed")
        verdict = self._judge(host)
        if not (verdict.allowed or self.policy.lets_through(verdict)):
            return self._deny(asker, request, host, verdict.reason, verdict.rule)
        if request.other_host:
            return self._deny(asker, request, request.other_host, "host_mismatch")
        if self.journal.writer.backlog and not self._flush():
            return self._deny(asker, request, host, "internal_error", detail=_LOG_FAILING)
        if self._is_shut and answer is None:
            return self._deny(
                asker, request, host, "internal_error", detail="the proxy is stopping"
            )

        now = monotonic()
        answer = answer or (Answer(tunnel.addresses) if tunnel else self._resolver.known(host, now))
        if answer is None:
            task = self._loop.create_task(self._ask_after_lookup(asker, request))
            self._lookups.add(task)
            task.add_done_callback(self._lookups.discard)
            return None
        if answer.refused:
            return self._deny(asker, request, host, "private_dest_ip", address=answer.refused)
        if request.port in self.own_ports and any(map(_is_local, answer.addresses)):
            return self._deny(asker, request, host, "private_dest_ip", detail=_OWN_PORT)

        permit = Permit("", asker, host, request.port, verdict, answer.addresses, now, tunnel)
        self.journal.allow(permit, request.method)
        self.permits[permit.id] = permit
        if answer.error:
            return self.fail(permit, answer.error)
        if request.upgrade and not (request.is_for_websocket or self.carries_tcp(permit)):
            request.upgrade = None  # h2c, for one, would carry names that we could not see
        return permit

    async def _ask_after_lookup(self, asker: Asker, request: Request) -> None:
        try:
            answer = await self._resolver.look_up(request.host)
        except Exception:
            self._held.append((asker, request, self._own_fault(asker, request)))
            self._commit_soon()
        else:
            self.ask(asker, request, answer)  # from the top, as the policy may have changed

    # Permits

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
        if not self._is_commit_due:
            self._commit_soon()

    def enforce(self, policy: Policy) -> None:
        """Put a policy in force, and cut just the connections that it refuses."""
        self._commit()
        self.policy = policy
        self._is_open = policy.is_open
        self._judge = lru_cache(maxsize=4096)(policy.judge)
        self._cut([x for x in self.permits.values() if not self._may_stay(x)], "policy_changed")

    async def shut(self) -> None:
        """End everything that is under way, and log it."""
        self._is_shut = True
        self._resolver.cancel()
        await asyncio.gather(*self._lookups)
        self._commit()
        self._cut(list(self.permits.values()), "shutdown")
        if not self._flush():
            logger.error(
                "%d records could not be logged.", self.journal.writer.backlog.count(b"\n")
            )

    @property
    def is_busy(self) -> bool:
        return bool(self.permits or self._lookups or self._held)

    def _may_stay(self, permit: Permit) -> bool:
        client_stays = permit.holder.client.is_trusted or not self._is_open
        return client_stays and self.policy.lets_through(self.policy.judge(permit.host))

    def _cut(self, permits: list[Permit], error: str) -> None:
        """A request closes before its tunnel, so that the tunnel's record counts its bytes."""
        for permit in reversed(permits):
            self.close(permit, error)
        self._flush()
        for permit in permits:
            permit.holder.cut()

    # Logging first

    def _commit_soon(self) -> None:
        self._is_commit_due = True
        self._loop.call_soon(self._commit)

    def _commit(self) -> None:
        held, self._held, self._is_commit_due = self._held, [], False
        is_logged = self._flush()
        for asker, request, outcome in held:
            if not is_logged:
                if isinstance(outcome, Permit):
                    outcome.status = 503
                    self.close(outcome, "log_failed")
                outcome = refusal("internal_error", request.host, _LOG_FAILING, None)
            asker.answered(request, outcome)

    def _flush(self) -> bool:
        try:
            return self.journal.writer.flush()
        except Exception:
            logger.exception("Could not write the log.")
            return False

    def _deny(
        self,
        asker: Asker,
        request: Request,
        host: Host,
        reason: Reason,
        rule: str | None = None,
        address: str | None = None,
        detail: str | None = None,
    ) -> Refusal:
        method = request.method
        kind: Kind = "connect" if method == "CONNECT" else "http"
        self.journal.deny(
            asker.client,
            asker.tunnel,
            kind,
            method,
            host,
            request.port,
            reason,
            rule,
            address,
            detail,
        )
        return refusal(reason, host, detail, None)

    def _own_fault(self, asker: Asker, request: Request) -> Refusal:
        logger.exception("Refused a request because of an error in the proxy.")
        try:
            return self._deny(asker, request, request.host, "internal_error")
        except Exception:
            return refusal("internal_error", request.host, _LOG_FAILING, None)

    def _refuse_now(
        self,
        client: Client,
        tunnel: Permit | None,
        kind: Kind,
        host: Host | None,
        reason: Reason,
        detail: str | None = None,
        status: int | None = None,
    ) -> Refusal:
        """Refuse something that is not a request. In a tunnel, it is about the tunnel's target."""
        host, port = (host or tunnel.host, tunnel.port) if tunnel else (host, None)
        try:
            self.journal.deny(client, tunnel, kind, None, host, port, reason, None, None, detail)
        except Exception:
            logger.exception("Could not log a refusal.")
        self._flush()
        return refusal(reason, host, detail, status)


def _is_local(address: str) -> bool:
    """Whether this machine has the address. Binding a socket sends nothing."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        try:
            probe.bind((address, 0))
        except OSError:
            return False
    return True
