"""Turning the gate's events into log records: ids, times, and the policy in force."""

import hashlib
import itertools
import secrets
from time import gmtime, monotonic, strftime, time_ns

import msgspec

from egressgate.gate.clients import Client
from egressgate.gate.permit import Permit
from egressgate.log.records import FORMAT, CloseRecord, DecisionRecord, Kind, PolicyRecord
from egressgate.log.writer import LogWriter
from egressgate.rules.host import Host, format_authority
from egressgate.rules.policy import Policy, Reason


def describe(policy: Policy, *, with_package_hosts: bool) -> PolicyRecord:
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
        package_hosts=policy.package_hosts if with_package_hosts else None,
        allow_address=tuple(map(str, policy.addresses.granted)),
        add_host=tuple(f"{host}={address}" for host, addresses in pinned for address in addresses),
        allow_tcp=tuple(sorted(format_authority(*target) for target in policy.tcp_targets)),
    )
    content = msgspec.json.encode([record, policy.package_hosts])
    record.policy = hashlib.sha256(content).hexdigest()[:12]
    return record


class Journal:
    def __init__(self, writer: LogWriter, policy: PolicyRecord) -> None:
        self.writer = writer
        self.policy = policy
        self._prefix = secrets.token_hex(4)
        self._numbers = itertools.count(1)
        self._millisecond = 0
        self._timestamp = ""

    def announce_policy(self) -> None:
        self.policy.ts = self._now()
        self.writer.write(self.policy)
        self.writer.flush()

    def allow(self, permit: Permit, method: str) -> None:
        """Give the permit its id, and record it."""
        permit.id = f"{self._prefix}-{next(self._numbers)}"
        verdict, policy, tunnel = permit.verdict, self.policy, permit.tunnel
        self.writer.write(
            DecisionRecord(
                FORMAT,
                self._now(),
                "decision",
                permit.id,
                "allow" if verdict.allowed else "deny",
                verdict.allowed,  # a denied host gets a permit only under --report-only
                verdict.reason,
                verdict.rule,
                permit.host,
                permit.port,
                "connect" if method == "CONNECT" else "http",
                method,
                permit.holder.client.address,
                policy.environment,
                policy.policy,
                tunnel.id if tunnel else None,
            )
        )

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
        policy = self.policy
        self.writer.write(
            DecisionRecord(
                FORMAT,
                self._now(),
                "decision",
                f"{self._prefix}-{next(self._numbers)}",
                "deny",
                True,
                reason,
                rule,
                host,
                port,
                kind,
                method,
                client.address,
                policy.environment,
                policy.policy,
                tunnel.id if tunnel else None,
                address,
                detail,
            ),
            may_drop=True,
        )

    def close(self, permit: Permit, error: str | None) -> None:
        tunnel = permit.tunnel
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
            )
        )

    def _now(self) -> str:
        if (millisecond := time_ns() // 1_000_000) != self._millisecond:
            second, rest = divmod(millisecond, 1000)
            self._millisecond = millisecond
            self._timestamp = f"{strftime('%Y-%m-%dT%H:%M:%S', gmtime(second))}.{rest:03}Z"
        return self._timestamp
