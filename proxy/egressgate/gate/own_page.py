"""`http://egressgate.internal/`: a sandbox's own rules and latest refusals, and no other's."""

from collections import deque
from collections.abc import Awaitable, Callable
from functools import lru_cache

import msgspec

from egressgate.gate.clients import Client
from egressgate.gate.refusal import Refusal
from egressgate.gate.regime import Regime
from egressgate.log.records import DecisionRecord, Record

OWN_NAME = "egressgate.internal"
MAX_REFUSALS = 20
MAX_SANDBOXES = 4096  # those that were refused, or asked, longest ago are forgotten

type Sandbox = tuple[str | None, str | None]
"""Its environment and its name."""
type Refused = tuple[str, str | None, int | None, str]
"""When, which host and port, and why."""


class OwnPage:
    def __init__(self) -> None:
        self.gather: Callable[[Sandbox], Awaitable[list[Refused]]] = self.remembered
        """With several workers, this asks them all."""
        self._latest_of = lru_cache(MAX_SANDBOXES)(_no_refusals)

    def observe(self, records: list[Record]) -> None:
        latest_of = self._latest_of
        for x in records:
            if type(x) is DecisionRecord and x.decision == "deny" and x.sandbox and x.enforced:
                latest_of(x.environment, x.sandbox).append(x)

    async def remembered(self, sandbox: Sandbox) -> list[Refused]:
        return [(x.ts, x.host, x.port, x.reason) for x in self._latest_of(*sandbox)]

    async def __call__(self, client: Client, regime: Regime) -> Refusal:
        """What the operator added (the blocklist, addresses) is not the sandbox's to know."""
        policy = regime.policy
        refusals = sorted(
            await self.gather((client.environment, client.sandbox)), key=lambda x: x[0]
        )
        page = {
            "sandbox": client.sandbox,
            "environment": client.environment,
            "policy": regime.record.policy,
            "networking": regime.record.networking,
            "package_hosts": policy.package_hosts * policy.networking.allow_package_managers,
            "credentials": regime.record.credentials or {},
            "refusals": [
                dict(zip(("ts", "host", "port", "reason"), x, strict=True))
                for x in reversed(refusals[-MAX_REFUSALS:])
            ],
        }
        body = msgspec.json.format(msgspec.json.encode(page)) + b"\n"
        fields = [("Content-Type", "application/json"), ("Cache-Control", "no-store")]
        return Refusal.make(200, "OK", fields, body)


def _no_refusals(environment: str | None, sandbox: str | None) -> deque[DecisionRecord]:
    """The arguments are the cache's key."""
    return deque(maxlen=MAX_REFUSALS)
