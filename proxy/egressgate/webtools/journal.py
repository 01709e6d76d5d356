"""The web tools' records in the decision log."""

import os
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from egressgate.log.records import FORMAT, Clock, CloseRecord, DecisionRecord, record_ids
from egressgate.log.writer import LogWriter
from egressgate.rules.agent import ToolName
from egressgate.rules.policy import Policy, Reason
from egressgate.webtools.transport import Exchange
from egressgate.webtools.verdict import UrlVerdict

# Any other refusal is `url_not_allowed`, with its own reason as the detail.
_REASONS: dict[str, Reason] = {
    "invalid_url": "invalid_request",
    "blocklisted": "blocklisted",
    "private_dest_ip": "private_dest_ip",
    "url_not_in_prior_context": "url_not_in_prior_context",
}


class _File:
    """A log that a process's sessions and threads share."""

    def __init__(self, path: Path) -> None:
        self._writer = LogWriter(path)
        self._ids, self._clock, self._lock = record_ids(), Clock(), threading.Lock()

    def write(self, *records: DecisionRecord | CloseRecord) -> bool:
        """Give each its time, and a decision its id. Whether all so far are in the log."""
        with self._lock:
            for record in records:
                record.ts, record.id = self._clock.now(), record.id or next(self._ids)
                self._writer.write(record, may_drop=isinstance(record, DecisionRecord))
            self._writer.reopen()
            return self._writer.flush()


@cache
def _file(path: Path, pid: int) -> _File:
    """A forked process gets its own, or it would repeat its parent's ids."""
    return _File(path)


@dataclass
class Journal:
    """Without a `path`, it writes nothing and never fails."""

    path: Path | None
    policy: Policy
    sandbox: str | None

    def __post_init__(self) -> None:
        if self.path and str(self.path) != "-":
            self.path = self.path.absolute()
        self.write()

    def write(self, *records: DecisionRecord | CloseRecord) -> bool:
        return self.path is None or _file(self.path, os.getpid()).write(*records)

    def decision(
        self, via: ToolName, verdict: UrlVerdict, port: int | None, address: str | None = None
    ) -> DecisionRecord:
        reason, detail = _REASONS.get(verdict.reason, "url_not_allowed"), None
        rule = verdict.rule and verdict.rule.partition("/")[0]  # the log holds no path
        if verdict.allowed and verdict.host:
            by_environment = self.policy.judge(verdict.host)
            reason, rule = by_environment.reason, by_environment.rule
        elif reason == "url_not_allowed":
            detail = verdict.reason
        return DecisionRecord(
            v=FORMAT,
            ts="",
            event="decision",
            id="",
            decision="allow" if verdict.allowed else "deny",
            enforced=True,
            reason=reason,
            rule=rule,
            host=verdict.host,
            port=port,
            kind="http",
            method="GET" if via == "web_fetch" else None,
            environment=self.policy.environment,
            address=address,
            detail=detail,
            sandbox=self.sandbox,
            via=via,
        )

    def close(
        self, decision: DecisionRecord, exchange: Exchange, seconds: float, error: str | None
    ) -> None:
        self.write(
            CloseRecord(
                v=FORMAT,
                ts="",
                event="close",
                id=decision.id,
                host=exchange.url.host,
                bytes_up=0,
                bytes_down=exchange.bytes_down,
                duration_ms=int(seconds * 1000),
                address=exchange.address,
                status=exchange.status,
                error=error,
            )
        )
