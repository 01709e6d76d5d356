"""The plain list that `--blocklist` and `--package-hosts` read: one pattern a line."""

from egressgate.parity.export.entries import Entries
from egressgate.parity.export.result import Export, commented
from egressgate.rules.policy import Policy
from egressgate.settings import CannotRun

_USAGE = "The allowed hosts. `*.` stands for subdomains at any depth, never for the domain itself."


def export(policy: Policy) -> Export:
    if policy.networking.type == "unrestricted":
        raise CannotRun(
            "The environment is unrestricted, and no list holds every host. "
            "Export a limited one, or export to squid or cilium."
        )
    entries = Entries(policy)
    entries.leave_out_wildcards_with_holes("a plain list")
    note = "A list of hosts has no rule on addresses. Its reader must refuse private ones itself."
    return commented(policy, _USAGE, [*entries.notes, note], entries.allowed)
