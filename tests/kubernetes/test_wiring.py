"""What an API server accepts without looking: that the objects fit together."""

import pytest
import yaml

from egressgate.listener.host import DRAIN_SECONDS
from tests.kubernetes.manifests import BASE, DEPLOYMENT, SERVICE, by_name, planted
from tests.kubernetes.network import Pod, can_connect, selects

FILES = yaml.safe_load((BASE / "kustomization.yaml").read_text())["resources"]
TEXT = "---\n".join((BASE / name).read_text() for name in FILES)
LABEL = "{app.kubernetes.io/name: egressgate}"


def check(text):
    objects = by_name(yaml.safe_load_all(text))
    template = objects[DEPLOYMENT]["spec"]["template"]
    [container], labels = template["spec"]["containers"], template["metadata"]["labels"]
    ports = {x["name"]: x["containerPort"] for x in container["ports"]}
    assert f"--listen=0.0.0.0:{ports['proxy']}" in container["args"]
    assert f"--admin=0.0.0.0:{ports['admin']}" in container["args"]

    service = objects[SERVICE]["spec"]
    assert service["selector"].items() <= labels.items()
    assert [(x["port"], x["targetPort"]) for x in service["ports"]] == [(3128, "proxy")]
    assert selects(objects["PodDisruptionBudget", *DEPLOYMENT[1:]]["spec"]["selector"], labels)
    target = objects["HorizontalPodAutoscaler", *DEPLOYMENT[1:]]["spec"]["scaleTargetRef"]
    assert (target["kind"], "egressgate", target["name"]) == DEPLOYMENT
    assert "cpu" in container["resources"]["requests"]  # the autoscaler's target is a share of it

    stopping = container["lifecycle"]["preStop"]["sleep"]["seconds"] + DRAIN_SECONDS
    assert stopping < template["spec"]["terminationGracePeriodSeconds"]
    policies = [x for x in objects.values() if x["kind"] == "NetworkPolicy"]
    check_network(policies, Pod("egressgate", labels), ports)


def check_network(policies, proxy, ports):
    monitor, internet = Pod("monitoring", {}), Pod(None, {})
    sandboxes = [Pod("sandboxes", {}), Pod("sandboxes", proxy.labels)]  # one in disguise
    dns, stranger = Pod("kube-system", {"k8s-app": "kube-dns"}), Pod("default", proxy.labels)
    pods = [proxy, *sandboxes, monitor, internet, dns, stranger, Pod("egressgate", {})]
    doors = [(port, protocol) for port in (53, 443, *ports.values()) for protocol in ("TCP", "UDP")]

    def open_between(sources, targets):
        pairs = ((x, y) for x in sources for y in targets)
        return [(*x, *door) for x in pairs for door in doors if can_connect(policies, *x, *door)]

    to_the_proxy = [(x, proxy, ports["proxy"], "TCP") for x in sandboxes]
    assert open_between(sandboxes, pods) == to_the_proxy
    assert open_between(pods, sandboxes) == []
    assert open_between(pods, [proxy]) == [*to_the_proxy, (monitor, proxy, ports["admin"], "TCP")]
    assert can_connect(policies, proxy, dns, 53, "UDP")
    assert can_connect(policies, proxy, internet, 443)


def test_the_objects_fit_together():
    check(TEXT)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("  egress:\n", "  egress:\n    - ports: [{protocol: UDP, port: 53}]\n"),
        ("[Ingress, Egress]", "[Ingress]"),
        ("[Ingress, Egress]", "[Egress]"),
        ("podSelector: {}", "podSelector: {matchLabels: {role: sandbox}}"),
        ("          podSelector:", "        - podSelector:"),  # "or" in place of "and"
        ("metadata.name: monitoring}", "metadata.name: sandboxes}"),
        ("{protocol: TCP, port: 3128}", "{protocol: TCP, port: 9090}"),
        ("policyTypes: [Ingress]", "policyTypes: [Ingress, Egress]"),
        ("--admin=0.0.0.0", "--admin=127.0.0.1"),
        ("targetPort: proxy", "targetPort: admin"),
        (f"selector: {LABEL}", "selector: {app: egressgate}"),
        ("kind: Deployment, name: egressgate", "kind: Deployment, name: proxy"),
        ("terminationGracePeriodSeconds: 45", "terminationGracePeriodSeconds: 32"),
    ],
)
def test_a_planted_fault_is_caught(right, wrong):
    text = planted(TEXT, right, wrong)
    with pytest.raises(AssertionError):
        check(text)
