"""Telling the user what the command tried. pip and uv, for two, hide why a request failed."""

import logging
from collections import Counter
from collections.abc import Sized

from egressgate.files.problems import printable
from egressgate.log.records import CloseRecord, DecisionRecord, Record
from egressgate.rules.advice import needs_allow_tcp
from egressgate.rules.host import Host, format_authority, is_address
from egressgate.rules.policy import Policy
from egressgate.sandbox.run.network import WEB_PORTS
from egressgate.settings import Settings
from egressgate.words import count

logger = logging.getLogger(__name__)

MAX_HOSTS = 1000  # of each kind; the log has the rest
MAX_SHOWN = 20
_MAX_NOTICES = 100
_NO_MORE = "further refusals are only in the log"
_CAUSES = {
    "host_not_allowed": "not in allowed_hosts",
    "blocklisted": "on the blocklist",
    "private_dest_ip": "no public address; see --allow-address",
    "host_mismatch": "not the host that the connection was for",
    "protocol_not_allowed": "not HTTP or TLS through the proxy; see --allow-tcp",
}


class Account:
    def __init__(self, policy: Policy, settings: Settings) -> None:
        self._policy = policy
        self._settings = settings
        self._reached: dict[str, None] = {}
        self._refused = Counter[str]()
        self._looked_up: dict[str, None] = {}
        self._unlisted: dict[str, None] = {}
        self._failed: dict[str, None] = {}
        self._tcp_targets: dict[str, None] = {}
        self._told: set[tuple[str, bool]] = set()

    def observe(self, records: list[Record]) -> None:
        for record in records:
            if type(record) is CloseRecord:
                _add(self._reached if record.address else self._failed, record.host)
            elif type(record) is DecisionRecord and record.decision == "deny" and record.host:
                self._note_denial(record, record.host)

    def _note_denial(self, record: DecisionRecord, host: str) -> None:
        if record.kind == "dns":
            _add(self._looked_up, host)
            return
        if record.reason == "host_not_allowed" and record.kind != "udp":
            _add(self._unlisted, host)
        is_open = record.port in WEB_PORTS or (host, record.port) in self._settings.allow_tcp
        if needs_allow_tcp(record.kind, record.reason, record.port) and not is_open:
            _add(self._tcp_targets, format_authority(host, record.port))
        if record.enforced and (host in self._refused or len(self._refused) < MAX_HOSTS):
            self._refused[host] += 1
        subject = host, record.kind == "udp"  # a browser tries QUIC first, which says nothing
        if subject not in self._told and len(self._told) <= _MAX_NOTICES:
            self._told.add(subject)
            has_room = len(self._told) <= _MAX_NOTICES
            logger.warning("egressgate: %s", _notice(record, host) if has_room else _NO_MORE)

    def summary(self) -> str:
        failed = [x for x in self._failed if x not in self._reached]
        tried = {*self._reached, *self._refused, *failed}
        refused = [f"{x} ({n:,} times)" if n > 1 else x for x, n in self._refused.most_common()]
        lines = [
            f"egressgate: {_how_many(self._reached)} reached, {_how_many(refused)} refused",
            *_row("reached", list(self._reached)),
            *_row("did not answer", failed),
            *_row("refused", refused),
            *_row("looked up", [x for x in self._looked_up if x not in tried]),
            *self._lines_to_add(),
            *_row("for other ports, add", [f"--allow-tcp {x}" for x in self._tcp_targets], " "),
            f"  log: {printable(str(self._settings.log))}",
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


def _notice(record: DecisionRecord, host: str) -> str:
    verb = "refused" if record.enforced else "would refuse"
    target = format_authority(host, record.port)
    if record.kind == "udp":
        return f"{verb} {target}: UDP never passes"
    return f"{verb} {target}: {_CAUSES.get(record.reason, record.detail or record.reason)}"


def _add(hosts: dict[str, None], host: str) -> None:
    if len(hosts) < MAX_HOSTS:
        hosts[host] = None


def _how_many(hosts: Sized) -> str:
    return count(len(hosts), "host") + (" or more" if len(hosts) == MAX_HOSTS else "")


def _row(label: str, hosts: list[str], between: str = ", ") -> list[str]:
    shown = [*hosts[:MAX_SHOWN], "…"] if hosts[MAX_SHOWN:] else hosts
    return [f"  {label}: {between.join(shown)}"] if hosts else []
