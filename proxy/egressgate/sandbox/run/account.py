"""Telling the user what the command tried. pip and uv, for two, hide why a request failed."""

import logging
from collections import Counter
from collections.abc import Sized
from pathlib import Path

from egressgate.files.problems import printable
from egressgate.log.records import DecisionRecord, Record
from egressgate.rules.host import Host, format_authority, is_address
from egressgate.rules.policy import Policy
from egressgate.words import count

logger = logging.getLogger(__name__)

MAX_HOSTS = 1000  # of each kind; the log has the rest
MAX_SHOWN = 20
_MAX_NOTICES = 100
_CAUSES = {
    "host_not_allowed": "not in allowed_hosts",
    "blocklisted": "on the blocklist",
    "private_dest_ip": "no public address; see --allow-address",
    "host_mismatch": "not the host that the connection was for",
    "protocol_not_allowed": "not HTTP or TLS through the proxy; see --allow-tcp",
}


class Account:
    def __init__(self, policy: Policy, log: Path) -> None:
        self._policy = policy
        self._log = log
        self._reached: dict[str, None] = {}
        self._refused = Counter[str]()
        self._looked_up: dict[str, None] = {}
        self._unlisted: dict[str, None] = {}

    def observe(self, records: list[Record]) -> None:
        for record in records:
            if type(record) is not DecisionRecord or (host := record.host) is None:
                continue
            if record.kind == "dns":
                if record.decision == "deny":
                    _add(self._looked_up, host)
                continue
            if record.decision == "allow" or not record.enforced:
                _add(self._reached, host)
            if record.decision == "deny":
                self._note_denial(record, host)

    def _note_denial(self, record: DecisionRecord, host: str) -> None:
        is_new = host not in (self._refused if record.enforced else self._unlisted)
        if record.reason == "host_not_allowed" and record.kind != "udp":
            _add(self._unlisted, host)
        if record.enforced and (host in self._refused or len(self._refused) < MAX_HOSTS):
            self._refused[host] += 1
        if is_new and len(self._refused or self._unlisted) <= _MAX_NOTICES:
            verb = "refused" if record.enforced else "would refuse"
            target = format_authority(host, record.port) + (
                " (UDP)" if record.kind == "udp" else ""
            )
            cause = _CAUSES.get(record.reason, record.detail or record.reason)
            logger.warning("egressgate: %s %s: %s", verb, target, cause)

    def summary(self) -> str:
        unused = [x for x in self._looked_up if x not in self._refused and x not in self._reached]
        refused = [f"{x} ({n:,} times)" if n > 1 else x for x, n in self._refused.most_common()]
        lines = [
            f"egressgate: {_how_many(self._reached)} reached, {_how_many(refused)} refused",
            *_row("reached", list(self._reached)),
            *_row("refused", refused),
            *_row("looked up", unused),
            *self._lines_to_add(),
            f"  log: {printable(str(self._log))}",
        ]
        return "\n".join(lines)

    def _lines_to_add(self) -> list[str]:
        addresses = self._policy.addresses
        hosts = [Host(x) for x in self._unlisted if not addresses.always_refuses(Host(x))]
        if not hosts:
            return []
        lines = ["  to allow them, add to `allowed_hosts`:"]
        lines += [f'    - "{x}"' if is_address(x) else f"    - {x}" for x in hosts[:MAX_SHOWN]]
        if hosts[MAX_SHOWN:]:
            lines.append("    # and more: `egressgate suggest LOG` gives all")
        if packages := sum(self._policy.packages.match(x) is not None for x in hosts):
            lines.append(f"  or, for {packages} of them, set `allow_package_managers: true`")
        return lines


def _add(hosts: dict[str, None], host: str) -> None:
    if len(hosts) < MAX_HOSTS:
        hosts[host] = None


def _how_many(hosts: Sized) -> str:
    return count(len(hosts), "host") + (" or more" if len(hosts) == MAX_HOSTS else "")


def _row(label: str, hosts: list[str]) -> list[str]:
    more = ", …" if hosts[MAX_SHOWN:] else ""
    return [f"  {label}: {', '.join(hosts[:MAX_SHOWN])}{more}"] if hosts else []
