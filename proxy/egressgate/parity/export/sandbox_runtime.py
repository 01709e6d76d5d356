"""A settings file for Anthropic's sandbox-runtime (`srt`), whose wildcards mean what ours do."""

import json

from egressgate.parity.export.entries import Entries, is_literal
from egressgate.parity.export.ranges import refused_networks
from egressgate.parity.export.result import Export
from egressgate.rules.host import format_authority
from egressgate.rules.pattern import Pattern, base_of
from egressgate.rules.policy import Policy
from egressgate.settings import CannotRun

_NOTES = [
    "sandbox-runtime does not hold a tunnel to its host's name: any protocol and any TLS name can "
    "go to an allowed host.",
    "Its schema requires `filesystem`, on which an environment is silent. Its lists are empty: "
    "add the paths to hide and those that may be written.",
]
_GRANTS = (
    "Whatever --allow-address says, sandbox-runtime lets a name lead to a loopback, link-local or "
    "metadata address, or to its own machine, only if that address is an allowed host too."
)


def export(policy: Policy) -> Export:
    if policy.networking.type == "unrestricted":
        raise CannotRun(
            "The environment is unrestricted, and sandbox-runtime has no entry for every host. "
            "Export a limited one, or export to squid or cilium."
        )
    entries = Entries(policy)
    entries.leave_out(_is_one_label, "sandbox-runtime accepts no domain of a single label")
    settings = {
        "network": {
            "allowedDomains": [format_authority(x, None) for x in entries.allowed],
            "deniedDomains": entries.holes(),
            "strictAllowlist": True,  # or a program that embeds it may ask its user about a host
            "deniedResolvedAddresses": refused_networks(policy.addresses),
        },
        "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []},
    }
    notes = entries.notes + ([_GRANTS] if policy.addresses.granted else []) + _NOTES
    return Export(json.dumps(settings, indent=2) + "\n", tuple(notes))


def _is_one_label(pattern: Pattern) -> bool:
    return not ("." in base_of(pattern) or is_literal(pattern) or pattern == "localhost")
