"""What an operator keeps for a fleet: a folder of environments, a key, and a vault."""

import json
import subprocess
from base64 import b64encode

from egressgate.gate.tokens import sign
from tests.support.messages import Reply, head, request
from tests.support.policies import API, OTHER
from tests.support.tools import clean_environment, require

KEY, NEW_KEY = "k" * 32, "n" * 32
OWN_PAGE = "http://egressgate.internal/"


class Site:
    """It starts with two environments: `api` may reach API, and `other` may reach OTHER."""

    def __init__(self, directory):
        self.directory = directory
        self.folder = directory / "environments"
        self.key = directory / "token.key"
        self.options = {"config": self.folder, "token_key": self.key}
        self.folder.mkdir()
        self.key.write_text(f"{KEY}\n")
        self.write("api", API)
        self.write("other", OTHER)

    def write(self, name, *hosts):
        (self.folder / f"{name}.yaml").write_text(named(name, *hosts))

    def with_vault(self, **secrets):
        """Options for a vault in which each of these environments has an API_KEY for any host."""
        auth = {"type": "environment_variable", "networking": {"type": "unrestricted"}}
        credentials = [
            {"environment": name, "auth": auth | {"secret_name": "API_KEY", "secret_value": secret}}
            for name, secret in secrets.items()
        ]
        vault = self.directory / "vault.json"
        vault.write_text(json.dumps({"credentials": credentials}))
        return self.options | {"vault": vault, "ca_dir": self.directory / "ca"}

    def variables(self, environment):
        """What `egressgate env` gives a sandbox, once there is a vault."""
        options = "--vault", "vault.json", "--ca-dir", "ca", "--environment", environment
        return json.loads(self.run("egressgate", "env", *options, "--format", "json").stdout)

    def run(self, program, *arguments, **variables):
        return subprocess.run(
            [require(program), *map(str, arguments)],
            cwd=self.directory,
            env=clean_environment(self.directory) | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
        )


def named(name, *hosts):
    networking = {"type": "limited", "allowed_hosts": hosts}
    return json.dumps({"name": name, "config": {"type": "cloud", "networking": networking}})


def token(environment="api", sandbox="job-1", key=KEY, seconds=3600):
    return sign(key.encode(), sandbox, environment, seconds)


def basic(password):
    return {"Proxy-Authorization": "Basic " + b64encode(f"user:{password}".encode()).decode()}


def login(*who, **how):
    return basic(token(*who, **how))


def connect(proxy, authority, headers):
    return proxy.ask(head(f"CONNECT {authority} HTTP/1.1", {"Host": authority} | headers))


def ask(stream, url, headers=None):
    """One whole exchange on a connection that is open already."""
    reply = Reply(stream.send(request(url, headers)))
    assert reply.body is not None
    return reply


def status(proxy, url, headers=None):
    stream = proxy.dial()
    with stream.sock:
        return ask(stream, url, headers).status


def own_page(stream, headers=None):
    reply = ask(stream, OWN_PAGE, headers)
    assert (reply.status, reply.headers["content-type"]) == (200, "application/json")
    return json.loads(reply.body)
