"""Many sandboxes as one client. The host that a request is for says whose token goes with it."""

import time
from base64 import b64encode
from collections.abc import Mapping

import jwt

from bench.client import Client

TOKEN_KEY = "0123456789abcdef" * 4


class FleetClient(Client):
    def __init__(self, proxy: tuple[str, int], environments: Mapping[str, str]) -> None:
        """`environments` are by host. Each has one sandbox."""
        super().__init__(proxy)
        self._senders = {host: (f"job-{name}", name) for host, name in environments.items()}
        self._tokens = {host: _field(*sender) for host, sender in self._senders.items()}

    def _count(self, decision: str, kind: str, host: str) -> None:
        super()._count(decision, kind, host)
        self.asked[self._senders[host]] += 1

    def _proxy_fields(self, host: str) -> bytes:
        return self._tokens[host]


def _field(sandbox: str, environment: str) -> bytes:
    """As `egressgate token` would make it, which is too slow to run a thousand times."""
    expiry = int(time.time()) + 24 * 3600
    claims = {"sub": sandbox, "env": environment, "exp": expiry, "aud": "egressgate"}
    login = f"{sandbox}:{jwt.encode(claims, jwt.Key.load(TOKEN_KEY, 'HS256'))}"
    return b"Proxy-Authorization: Basic %b\r\n" % b64encode(login.encode())
