"""`http://egressgate.internal/`: a sandbox's own rules and latest refusals, and no other's."""

from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable

import msgspec

from egressgate.gate.clients import Client
from egressgate.gate.refusal import Refusal
from egressgate.gate.regime import Regime
from egressgate.log.records import DecisionRecord, Record

OWN_NAME = "egressgate.internal"
MAX_REFUSALS = 20
MAX_SANDBOXES = 4096  # those that were refused longest ago are forgotten

type Sandbox = tuple[str | None, str | None]
"""Its environment and its name."""
type Refused = tuple[str, str | None, int | None, str]
"""When, which host and port, and why."""


class OwnPage:
    def __init__(self) -> None:
        self.gather: Callable[[Sandbox], Awaitable[list[Refused]]] = self.remembered
        """With several workers, this asks them all."""
        self._latest = OrderedDict[Sandbox, deque[DecisionRecord]]()
        self._newest: Sandbox = None, None
        self._of_newest = deque[DecisionRecord]()

    def observe(self, records: list[Record]) -> None:
        for record in records:
            if type(record) is DecisionRecord and record.decision == "deny":
                if not (record.sandbox and record.enforced):
                    continue
                if (sandbox := (record.environment, record.sandbox)) != self._newest:
                    self._put_last(sandbox)
                self._of_newest.append(record)

    def _put_last(self, sandbox: Sandbox) -> None:
        self._newest = sandbox
        self._of_newest = self._latest.pop(sandbox, deque(maxlen=MAX_REFUSALS))
        self._latest[sandbox] = self._of_newest
        if len(self._latest) > MAX_SANDBOXES:
            self._latest.popitem(last=False)

    async def remembered(self, sandbox: Sandbox) -> list[Refused]:
        records = self._latest.get(sandbox, ())
        return [(x.ts, x.host, x.port, x.reason) for x in records]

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
