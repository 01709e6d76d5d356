"""The Cilium policy, held to the shapes and matching rules of Cilium's CRD and source."""

import re

import pytest
import yaml

from egressgate.parity.export import cilium
from egressgate.settings import CannotRun
from tests.export.samples import HOSTILE_NAME, near, policy, tangle

WEB = [{"ports": [{"port": "80", "protocol": "TCP"}, {"port": "443", "protocol": "TCP"}]}]


def resource(policy):
    return yaml.safe_load(cilium.export(policy).text)


def selects(selector, host):
    if "matchName" in selector:
        return host == selector["matchName"]
    assert selector["matchPattern"].startswith("**.")
    return host.endswith(selector["matchPattern"].removeprefix("**"))


def test_the_whole_resource():
    rules = policy("api.example.com", "*.example.org", "11.0.0.1", "2600::1", name="API access")
    written = resource(rules)
    (deny,) = written["spec"].pop("egressDeny")
    assert deny.keys() == {"toCIDR", "toPorts"}
    assert deny["toPorts"] == WEB
    assert {"10.0.0.0/8", "169.254.0.0/16", "8000::/1"} < set(deny["toCIDR"])
    names = [{"matchName": "api.example.com"}, {"matchPattern": "**.example.org"}]
    dns = {"k8s:io.kubernetes.pod.namespace": "kube-system", "k8s:k8s-app": "kube-dns"}
    lookups = {"ports": [{"port": "53", "protocol": "ANY"}], "rules": {"dns": names}}
    assert written == {
        "apiVersion": "cilium.io/v2",
        "kind": "CiliumNetworkPolicy",
        "metadata": {"name": "egressgate-api-access"},
        "spec": {
            "endpointSelector": {},
            "egress": [
                {"toEndpoints": [{"matchLabels": dns}], "toPorts": [lookups]},
                {"toFQDNs": names, "toPorts": WEB},
                {"toCIDR": ["11.0.0.1/32", "2600::1/128"], "toPorts": WEB},
            ],
        },
    }
    assert any("1.19" in note for note in cilium.export(rules).notes)


@pytest.mark.parametrize("seed", range(10))
def test_it_never_opens_more_and_names_what_it_closes(seed):
    rules = tangle(seed)
    names = resource(rules)["spec"]["egress"][1]["toFQDNs"]
    opened = {host for host in near(rules) if any(selects(x, host) for x in names)}
    allowed = {host for host in near(rules) if rules.judge(host)}
    assert opened <= allowed
    assert opened == allowed or cilium.export(rules).notes[0].startswith("Left out *.")


def test_no_rule_has_an_empty_list_as_that_would_limit_nothing():
    assert resource(policy())["spec"] == {"endpointSelector": {}, "egress": [{}]}
    spec = resource(policy("10.0.0.1", granted=["0.0.0.0/0", "::/0"]))["spec"]
    assert spec == {"endpointSelector": {}, "egress": [{"toCIDR": ["10.0.0.1/32"], "toPorts": WEB}]}


def test_unrestricted_is_the_world_less_private_addresses():
    spec = resource(policy(kind="unrestricted"))["spec"]
    assert spec["egress"][1] == {"toEntities": ["world"], "toPorts": WEB}
    assert "10.0.0.0/8" in spec["egressDeny"][0]["toCIDR"]
    with pytest.raises(CannotRun, match="cannot refuse by name"):
        cilium.export(policy(kind="unrestricted", blocklist=["a.example.com"]))


@pytest.mark.parametrize("name", [HOSTILE_NAME, "日本語", "-" * 80, "a" * 51 + " b"], ids=len)
def test_any_environments_name_gives_a_valid_one(name):
    written = resource(policy("a.example.com", name=name))
    assert re.fullmatch(r"egressgate(-[a-z0-9]+)*", written["metadata"]["name"])
    assert len(written.pop("metadata")["name"]) <= 63
    assert written.items() <= resource(policy("a.example.com")).items()


def test_a_name_that_yaml_could_take_for_a_switch_is_quoted():
    assert 'matchName: "y"' in cilium.export(policy("y")).text
