"""A policy in another enforcer's language, one module a target.

No export opens a host that the policy closes. Where a target cannot say the same thing, its
module narrows the policy or raises `CannotRun`, and each difference that remains is in `notes`.
"""

from collections.abc import Callable

from egressgate.parity.export import cilium, hosts, sandbox_runtime, squid
from egressgate.parity.export.result import Export
from egressgate.rules.policy import Policy

TARGETS: dict[str, Callable[[Policy], Export]] = {
    "squid": squid.export,
    "cilium": cilium.export,
    "sandbox-runtime": sandbox_runtime.export,
    "hosts": hosts.export,
}
