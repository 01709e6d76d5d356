import json

import yaml

from tests.docs.pages import blocks_on
from tests.kubernetes.cluster import STRICTLY
from tests.kubernetes.manifests import BASE, DEPLOYMENT, PAGE, by_name, planted
from tests.support.policies import STANDARD

# A file, what is replaced in it and by what, and the server's complaint.
FAULTS = [
    ("deployment", "readinessProbe", "readynessProbe", "readynessProbe"),
    ("deployment", "Escalation: false", "Escalation: true", "allowPrivilegeEscalation != false"),
    ("deployment", "runAsUser: 65532", "runAsUser: 0", "runAsUser=0"),
    ("deployment", "- name: vault", "- name: secrets", 'Not found: "vault"'),
    ("deployment", "{seconds: 30}", "{seconds: 60}", "terminationGracePeriodSeconds"),
    ("service", "port: 3128", "port: 312800", "must be between 1 and 65535"),
    ("autoscaler", "maxReplicas: 10", "maxReplicas: 1", "must be greater than or equal"),
    ("disruption-budget", "spec:", "spec:\n  minAvailable: 1", "cannot be both set"),
    ("network-policies", "protocol: TCP", "protocol: tcp", 'Unsupported value: "tcp"'),
    ("example-sandbox", "spec:", "spec:\n  hostNetwork: true", "is forbidden: violates PodSec"),
]


def test_the_server_accepts_the_manifests_and_no_planted_fault(cluster, subtests):
    with subtests.test("the base"):
        cluster.kubectl("apply", "-k", BASE, *STRICTLY)

    with subtests.test("the manual's overlay, and the pod that it would run"):
        (overlay := cluster.home / "my-cluster").mkdir()
        (overlay / "kustomization.yaml").write_text(*blocks_on(PAGE, "yaml"))
        (overlay / "builds.yaml").write_text(STANDARD)
        applied = cluster.kubectl("apply", "-k", overlay, "-o", "json", *STRICTLY)
        objects = by_name(json.loads(applied)["items"])
        assert objects["ConfigMap", "egressgate", "environments"]["data"].keys() == {"builds.yaml"}
        spec = objects[DEPLOYMENT]["spec"]["template"]["spec"]
        assert spec["containers"][0]["image"] == "registry.example.org/egressgate:1"
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "proxy"}, "spec": spec}
        cluster.kubectl("create", "-n", "egressgate", "-f-", *STRICTLY, stdin=json.dumps(pod))

    for name, right, wrong, complaint in FAULTS:
        with subtests.test(wrong):
            text = planted((BASE / f"{name}.yaml").read_text(), right, wrong)
            first = next(yaml.safe_load_all(text))
            first["metadata"]["name"] = "planted"
            done = cluster.run("kubectl", "create", "-f-", *STRICTLY, stdin=json.dumps(first))
            assert done.returncode == 1
            assert complaint in done.stderr
