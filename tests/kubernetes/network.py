"""A model of NetworkPolicy, for the fields that the base uses. No packet is sent."""

from typing import NamedTuple


class Pod(NamedTuple):
    namespace: str | None
    """None stands for a host outside the cluster."""
    labels: dict


def can_connect(policies, source, target, port, protocol="TCP"):
    wanted = {"protocol": protocol, "port": port}
    return _admits(policies, source, "Egress", target, wanted) and _admits(
        policies, target, "Ingress", source, wanted
    )


def selects(selector, labels):
    assert selector.keys() <= {"matchLabels"}, "the model does not know this selector"
    return selector.get("matchLabels", {}).items() <= labels.items()


def _admits(policies, pod, direction, other, port):
    """A pod that no policy selects is open. Otherwise any one rule is enough."""
    specs = [
        x["spec"]
        for x in policies
        if x["metadata"]["namespace"] == pod.namespace
        and direction in x["spec"]["policyTypes"]
        and selects(x["spec"]["podSelector"], pod.labels)
    ]
    for rule in (rule for spec in specs for rule in spec.get(direction.lower(), [])):
        peers, ports = rule.get("to") or rule.get("from"), rule.get("ports")
        assert all(x.keys() == port.keys() for x in ports or ()), "the model knows single ports"
        has_peer = not peers or any(_is_peer(x, pod.namespace, other) for x in peers)
        if has_peer and (not ports or port in ports):
            return True
    return not specs


def _is_peer(peer, namespace, pod):
    assert "ipBlock" not in peer, "the model knows no addresses"
    if pod.namespace is None or not selects(peer.get("podSelector", {}), pod.labels):
        return False
    if "namespaceSelector" not in peer:
        return pod.namespace == namespace
    return selects(peer["namespaceSelector"], {"kubernetes.io/metadata.name": pod.namespace})
