import json

from tests.support.policies import API


def credential(name, environment=None, **source):
    networking = {"type": "limited", "allowed_hosts": [API]}
    auth = {"type": "environment_variable", "secret_name": name, "networking": networking}
    return {"auth": auth | source} | ({"environment": environment} if environment else {})


def write_vault(folder, *credentials):
    path = folder / "vault.yaml"
    path.write_text(json.dumps({"credentials": credentials}))
    return path
