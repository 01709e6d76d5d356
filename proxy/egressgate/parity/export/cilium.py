"""A CiliumNetworkPolicy.

Cilium's DNS proxy answers for the allowed names, and each answer opens its addresses. An empty
list in a rule limits nothing, so a rule that would have one is not written.
"""

import re
from ipaddress import ip_network

import yaml

from egressgate.parity.export.entries import Entries, is_literal, is_wildcard
from egressgate.parity.export.ranges import refused_networks
from egressgate.parity.export.result import Export, commented
from egressgate.rules.pattern import Pattern
from egressgate.rules.policy import Policy
from egressgate.settings import CannotRun

type _Rule = dict[str, object]

_USAGE = (
    "Apply this in the sandboxes' namespace. It selects every pod there unless you narrow "
    "`endpointSelector`, and what another policy allows those pods stays open."
)
_PORTS = "Cilium cannot limit a port to HTTP and TLS, so only TCP 80 and 443 are open, to anything."
_BY_ADDRESS = (
    "Cilium allows the addresses that a name resolved to, so any other site at one of them can be "
    "reached too. A refusal is a refused lookup or a dropped packet, not a 403."
)
_SEARCH_PATH = (
    "Only allowed names are looked up, through kube-dns in kube-system. Set `ndots` to 1 in the "
    "pods' dnsConfig: some resolvers give up when a name on their search path is refused."
)
_WILDCARDS = "`**.` needs Cilium 1.19. Earlier versions match only one label with it."


def export(policy: Policy) -> Export:
    entries = Entries(policy)
    notes: list[str] = []
    if policy.networking.type == "unrestricted":
        egress = _to_everywhere(policy)
    else:
        entries.leave_out_wildcards_with_holes("Cilium")
        egress, notes = _to_hosts(entries.allowed)
    spec: _Rule = {"endpointSelector": {}, "egress": egress or [{}]}  # an empty rule denies all
    if egress:
        notes.append(_PORTS)
        if private := refused_networks(policy.addresses):
            spec["egressDeny"] = [{"toCIDR": private, "toPorts": _web_ports()}]
    resource = {
        "apiVersion": "cilium.io/v2",
        "kind": "CiliumNetworkPolicy",
        "metadata": {"name": _resource_name(policy.environment)},
        "spec": spec,
    }
    text = yaml.dump(resource, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=80)
    return commented(policy, _USAGE, entries.notes + notes, text.splitlines())


def _to_everywhere(policy: Policy) -> list[_Rule]:
    if policy.blocklist:
        raise CannotRun(
            "Cilium cannot refuse by name, so it cannot hold an unrestricted environment to a "
            "blocklist. Leave out --blocklist, or export to squid."
        )
    return [_to_dns([{"matchPattern": "*"}]), {"toEntities": ["world"], "toPorts": _web_ports()}]


def _to_hosts(allowed: list[Pattern]) -> tuple[list[_Rule], list[str]]:
    rules: list[_Rule] = []
    notes = []
    if names := [_selector(x) for x in allowed if not is_literal(x)]:
        rules += [_to_dns(names), {"toFQDNs": names, "toPorts": _web_ports()}]
        notes += [_BY_ADDRESS, _SEARCH_PATH]
    if addresses := [str(ip_network(x)) for x in allowed if is_literal(x)]:
        rules.append({"toCIDR": addresses, "toPorts": _web_ports()})
    if any(map(is_wildcard, allowed)):
        notes.append(_WILDCARDS)
    return rules, notes


def _selector(pattern: Pattern) -> dict[str, str]:
    if is_wildcard(pattern):
        return {"matchPattern": _Quoted(f"*{pattern}")}
    return {"matchName": _Quoted(pattern)}


def _to_dns(names: list[dict[str, str]]) -> _Rule:
    labels = {"k8s:io.kubernetes.pod.namespace": "kube-system", "k8s:k8s-app": "kube-dns"}
    return {
        "toEndpoints": [{"matchLabels": labels}],
        "toPorts": [{"ports": [{"port": "53", "protocol": "ANY"}], "rules": {"dns": names}}],
    }


def _web_ports() -> list[_Rule]:
    return [{"ports": [{"port": port, "protocol": "TCP"} for port in ("80", "443")]}]


def _resource_name(environment: str | None) -> str:
    """Kubernetes takes only a DNS name."""
    words = re.findall("[a-z0-9]+", (environment or "").lower())
    return "-".join(["egressgate", *words])[:63].rstrip("-")


class _Quoted(str):
    """Text that must stay text: Kubernetes reads a bare `y` or `1e3` as another type."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(
    _Quoted, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"')
)
