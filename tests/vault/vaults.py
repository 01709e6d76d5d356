"""Vault files for tests, and the one that the shared proxies hold."""

import json

from egressgate.files.authority import open_authority
from egressgate.rules.vault import Credential
from tests.support.policies import API

SECRET = b"sk-live/4f9a+77c2?>>~e01b"
SECRETS = {
    "KEY": SECRET,
    "HEADER_ONLY": b"only-in-a-header-51c7",
    "BODY_ONLY": b"only-in-a-body-90d3",
    "LINES": b"first-line-e4a1\r\nX-Injected: yes\r\n\r\nlast-line",
    "WILD": b"for-any-cdn-host-2b6f",
}


def credential(name="KEY", hosts=(API,), **auth):
    """`hosts` may be None, for any."""
    networking = {"type": "limited", "allowed_hosts": hosts} if hosts else {"type": "unrestricted"}
    if not any(key.startswith("secret_value") for key in auth):
        auth["secret_value"] = SECRETS[name].decode()
    usual = {"type": "environment_variable", "secret_name": name, "networking": networking}
    return {"auth": usual | auth}


def write_vault(path, *credentials):
    path.write_text(json.dumps({"credentials": credentials}, indent=1))
    return path


STANDARD = (
    credential(),
    credential("HEADER_ONLY", injection_location={"header": True}),
    credential("BODY_ONLY", injection_location={"body": True}),
    credential("LINES"),
    credential("WILD", ["*.cdn.example.com"]),
)


def placeholder(proxy, name="KEY"):
    return Credential(name, None).placeholder(open_authority(proxy.ca_dir).placeholder_key)


def bearer(proxy, name="KEY"):
    return {"authorization": f"Bearer {placeholder(proxy, name)}"}


def assert_no_secret_in(data):
    for secret in SECRETS.values():
        assert secret.splitlines()[0] not in data
