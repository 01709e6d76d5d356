"""Turning the gate's events into log records: ids, times, and the policy in force."""

import hashlib
from time import monotonic

import msgspec

from egressgate.gate.clients import Client
from egressgate.gate.permit import Permit
from egressgate.log.records import (
    FORMAT,
    Clock,
    CloseRecord,
    DecisionRecord,
    Kind,
    PolicyRecord,
    record_ids,
)
from egressgate.log.writer import LogWriter
from egressgate.rules.host import Host, format_authority
from egressgate.rules.policy import Policy, Reason, Verdict
from egressgate.settings import Settings

_HAS_METHOD = ("http", "connect")


def describe(policy: Policy, settings: Settings) -> PolicyRecord:
    """The policy's record, but for its time. Equal rules get equal ids."""
    pinned = policy.addresses.pinned.items()
    record = PolicyRecord(
        v=FORMAT,
        ts="",
        event="policy",
        policy="",
        networking=policy.networking.as_block(),
        environment=policy.environment,
        report_only=policy.report_only,
        blocklist=policy.blocklist,
        package_hosts=policy.package_hosts if settings.package_hosts else None,
        allow_address=tuple(map(str, policy.addresses.granted)),
        add_host=tuple(f"{host}={address}" for host, addresses in pinned for address in addresses),
        allow_tcp=tuple(sorted(format_authority(*target) for target in policy.tcp_targets)),
        credentials={x.name: x.hosts for x in policy.credentials} or None,
    )
    content = msgspec.json.encode([record, policy.package_hosts])
    record.policy = hashlib.sha256(content).hexdigest()[:12]
    return record


class Journal:
    def __init__(self, writer: LogWriter) -> None:
        self.writer = writer
        self.policies: dict[str | None, PolicyRecord] = {}
        self._ids = record_ids()
        self._now = Clock().now

    def allow(
        self,
        client: Client,
        tunnel: Permit | None,
        kind: Kind,
        method: str | None,
        verdict: Verdict,
        port: int | None,
        credentials: tuple[str, ...] | None,
    ) -> str:
        """Returns the record's id."""
        policy, number = self.policies[client.environment], next(self._ids)
        self.writer.write(
            DecisionRecord(
                FORMAT,
                self._now(),
                "decision",
                number,
                "allow" if verdict.allowed else "deny",
                verdict.allowed,  # a denied host is let through only under --report-only
                verdict.reason,
                verdict.rule,
                verdict.host,
                port,
                kind,
                method if kind in _HAS_METHOD else None,
                client.address,
                policy.environment,
                policy.policy,
                tunnel.id if tunnel else None,
                None,
                None,
                client.sandbox,
                credentials,
            )
        )
        return number

    def deny(
        self,
        client: Client,
        tunnel: Permit | None,
        kind: Kind,
        method: str | None,
        host: Host | None,
        port: int | None,
        reason: Reason,
        rule: str | None,
        address: str | None,
        detail: str | None,
    ) -> None:
        policy = self.policies.get(client.environment)
        self.writer.write(
            DecisionRecord(
                FORMAT,
                self._now(),
                "decision",
                next(self._ids),
                "deny",
                True,
                reason,
                rule,
                host,
                port,
                kind,
                method if kind in _HAS_METHOD else None,
                client.address,
                policy.environment if policy else client.environment,
                policy.policy if policy else None,
                tunnel.id if tunnel else None,
                address,
                detail,
                client.sandbox,
            ),
            may_drop=True,
        )

    def close(self, permit: Permit, error: str | None, detail: str | None) -> None:
        tunnel, swap = permit.tunnel, permit.swap
        self.writer.write(
            CloseRecord(
                FORMAT,
                self._now(),
                "close",
                permit.id,
                permit.host,
                permit.bytes_up,
                permit.bytes_down,
                int((monotonic() - permit.started) * 1000),
                permit.address,
                permit.status,
                error,
                tunnel.id if tunnel else None,
                swap.used if swap else None,
                detail,
            )
        )
