"""The gate.

Whatever carries traffic asks here first, and gets a `Permit` or a `Refusal`. In order: the client
is let in and known, the name is allowed, all names agree, the log works, the name is looked up, an
address passes, the decision is in the log. An error of ours at any step refuses.
"""

import socket
from collections.abc import Awaitable, Callable
from time import monotonic, time

from egressgate.files.policy import address_rules
from egressgate.files.rulebook import Rulebook
from egressgate.gate.clients import Client, Clients
from egressgate.gate.inspector import Inspector
from egressgate.gate.journal import describe
from egressgate.gate.keeper import Brief
from egressgate.gate.ledger import LOG_FAILING, Ledger
from egressgate.gate.own_page import OWN_NAME
from egressgate.gate.permit import Asker, Outcome, Permit
from egressgate.gate.refusal import Refusal
from egressgate.gate.regime import Regime
from egressgate.gate.resolver import Answer, ChainedResolver, Resolver
from egressgate.gate.tokens import EXPIRED, BadToken
from egressgate.log.records import Kind
from egressgate.log.writer import LogWriter
from egressgate.rules.host import Host, is_address
from egressgate.rules.policy import Reason
from egressgate.wire.head import BadMessage
from egressgate.wire.opening import Opening
from egressgate.wire.request import Request
from egressgate.wire.secrets.keyring import Swap

_CACHED_HOSTS = 4096
_OWN_PORT = "the proxy's own ports are never reachable through it"


class Gate(Ledger):
    def __init__(self, brief: Brief, writer: LogWriter) -> None:
        super().__init__(writer)
        settings, authority = brief.settings, brief.authority
        self.clients = Clients(settings)
        self.inspector = Inspector(authority, settings.no_inspect_host) if authority else None
        self.regimes: dict[str | None, Regime] = {}
        self.own_ports: set[int] = set()
        self.own_page: Callable[[Client, Regime], Awaitable[Refusal]] | None = None
        """Answers a sandbox that asks for `OWN_NAME`."""
        self._settings = settings
        self._is_fleet = settings.is_fleet
        self._tcp_targets = frozenset(settings.allow_tcp)
        self._placeholder_key = authority.placeholder_key if authority else b""
        self._upstream = upstream = settings.upstream_proxy
        where = address_rules(settings), settings.resolver
        self._resolver = ChainedResolver(*where, upstream.host) if upstream else Resolver(*where)
        self._is_shut = False
        self.enforce(brief.rulebook)

    # Questions

    def admit(self, client: Client) -> Refusal | None:
        """Count a new connection, or refuse it. The caller takes it off the count when it ends."""
        if client.usage.connections >= self.clients.limit:
            return self._refuse_now(client, None, "tcp", None, "overloaded")
        client.usage.connections += 1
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

    def carries_tcp(self, target: Permit | Request) -> bool:
        return (target.host, target.port) in self._tcp_targets

    def opens_tls(self, target: Permit | Request) -> Inspector | None:
        """Where other protocols are welcome, TLS may hold one, and is relayed."""
        inspector = self.inspector
        is_opened = inspector and inspector.opens(target.host) and not self.carries_tcp(target)
        return inspector if is_opened else None

    def tells_inside(self, request: Request, reply: Refusal) -> bool:
        """Whether to accept a refused CONNECT, and give the refusal inside the tunnel."""
        return reply.is_about_the_host and self.opens_tls(request) is not None

    def witness(
        self, client: Client, kind: Kind, host: Host | None, port: int | None, detail: str | None
    ) -> None:
        """Log a lookup that was answered in the sandbox, or an attempt that led nowhere."""
        regime = self.regimes.get(client.environment)
        verdict = regime.judge(host) if regime and host else None
        reason: Reason = "protocol_not_allowed"
        if regime and verdict is not None and kind == "dns" and regime.policy.lets_through(verdict):
            self.journal.allow(client, None, kind, None, verdict, port, None)
        else:
            rule = None
            if regime and verdict is not None and not regime.policy.lets_through(verdict):
                reason, rule = verdict.reason, verdict.rule
            self.journal.deny(client, None, kind, None, host, port, reason, rule, None, detail)
        if not self._is_commit_due:
            self._commit_soon()

    def reject(
        self, asker: Asker, problem: BadMessage, host: Host | None = None, port: int | None = None
    ) -> Refusal:
        """Refuse what could not be read as a request. A redirected one was for `host`."""
        detail, status = problem.detail, problem.status
        return self._refuse_now(
            asker.client, asker.tunnel, "http", host, "invalid_request", detail, status, port
        )

    def _decide(self, asker: Asker, request: Request, answer: Answer | None) -> Outcome | None:
        """None means that an errand has begun, which will bring the outcome."""
        host, tunnel = request.host, asker.tunnel
        if self._is_fleet:
            if denied := self._identify(asker, request):
                return denied
            if host == OWN_NAME and request.kind == "http" and self.own_page:
                page = self.own_page(asker.client, self.regimes[asker.client.environment])
                self._start(asker, request, self._give(asker, request, page))
                return None
        client = asker.client
        regime = self.regimes[client.environment]
        if not (client.is_trusted if regime.is_open else client.is_welcome):
            return self._deny(asker, request, host, "client_not_allowed")
        verdict = regime.judge(host)
        if not (verdict.allowed or regime.policy.lets_through(verdict)):
            return self._deny(asker, request, host, verdict.reason, verdict.rule)
        if request.other_host:
            return self._deny(asker, request, request.other_host, "host_mismatch")
        if self.journal.writer.backlog and not self._flush():
            return self._deny(asker, request, host, "internal_error", detail=LOG_FAILING)
        if self._is_shut and answer is None:
            return self._deny(
                asker, request, host, "internal_error", detail="the proxy is stopping"
            )

        now = monotonic()
        answer = answer or (Answer(tunnel.addresses) if tunnel else self._resolver.known(host, now))
        if answer is None:
            self._start(asker, request, self._ask_after_lookup(asker, request))
            return None
        if answer.refused:
            return self._deny(asker, request, host, "private_dest_ip", address=answer.refused)
        port = self._upstream.port if self._upstream else request.port
        if port in self.own_ports and any(map(_is_local, answer.addresses)):
            return self._deny(asker, request, host, "private_dest_ip", detail=_OWN_PORT)

        swap = used = None
        if regime.keyring and request.kind == "http" and (keyring := regime.keyring(host)):
            # Under --report-only, a host that is let through gets no secret for that.
            # Nor does one whose TLS is relayed, as it could hand the secret back unseen.
            may_swap = request.tls and verdict.allowed and self.opens_tls(request) is not None
            swap = Swap(keyring, is_https=may_swap and not answer.error)
            request.fields = swap.request_fields(request.fields)
            used = swap.used
        number = self.journal.allow(
            client, tunnel, request.kind, request.method, verdict, request.port, used
        )
        permit = self.permits[number] = Permit(
            number, asker, host, request.port, verdict, answer.addresses, now, tunnel, swap
        )
        if answer.error:
            return self.fail(permit, answer.error)
        if request.upgrade and not (request.is_for_websocket or self.carries_tcp(permit)):
            request.upgrade = None  # h2c, for one, would carry names that we could not see
        return permit

    def _identify(self, asker: Asker, request: Request) -> Refusal | None:
        """Make the asker's client the sandbox that the request comes from, or refuse."""
        before = client = asker.client
        problem = None
        if not before.is_welcome:
            return self._deny(asker, request, request.host, "client_not_allowed")
        if not asker.tunnel:
            try:
                client = self.clients.identify(before.source or before, request.authorization)
            except BadToken as error:
                client, problem = before.source or before, str(error)
        elif time() >= client.expires:
            problem, request.keep_alive = EXPIRED, False  # only a new tunnel can bring a new token
        if client is not before:
            asker.client = self.clients.move(before, client)
            if asker.client is not client:
                request.keep_alive = False
                return self._deny(asker, request, request.host, "overloaded")
        if not problem and client.environment not in self.regimes:
            problem = "the sandbox's environment is not loaded"
        if problem:
            return self._deny(asker, request, request.host, "unauthenticated", detail=problem)
        return None

    async def _ask_after_lookup(self, asker: Asker, request: Request) -> None:
        answer = await self._resolver.look_up(request.host)
        self.ask(asker, request, answer)  # from the top, as the policy may have changed

    async def _give(self, asker: Asker, request: Request, page: Awaitable[Refusal]) -> None:
        outcome = await page  # first: a commit meanwhile replaces the list
        self._held.append((asker, request, outcome))
        self._commit_soon()

    # The rules

    def enforce(self, rulebook: Rulebook) -> None:
        """Put rules in force, and cut just the connections that they refuse."""
        self._commit()
        before, self.regimes = self.regimes, {}
        cached = max(32, _CACHED_HOSTS // (len(rulebook.policies) or 1))
        for name, policy in rulebook.policies.items():
            if (regime := before.get(name)) is None or regime.policy != policy:
                record = describe(policy, self._settings)
                regime = Regime(policy, record, self._placeholder_key, cached)
            self.regimes[name] = regime
        self.journal.policies = {name: x.record for name, x in self.regimes.items()}
        self.clients.keys = rulebook.token_keys
        self._cut([x for x in self.permits.values() if not self._may_stay(x)], "policy_changed")

    async def shut(self) -> None:
        """End everything that is under way, and log it."""
        self._is_shut = True
        self._resolver.cancel()
        await self._settle()

    def _may_stay(self, permit: Permit) -> bool:
        client = permit.holder.client
        regime = self.regimes.get(client.environment)
        if not regime or self.clients.is_revoked(client):
            return False
        client_stays = client.is_trusted or not regime.is_open
        return client_stays and regime.policy.lets_through(regime.judge(permit.host))


def _is_local(address: str) -> bool:
    """Whether this machine has the address. Binding a socket sends nothing."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        try:
            probe.bind((address, 0))
        except OSError:
            return False
    return True
