"""Policies that are awkward to export, and the hosts that would show a difference."""

import random
from ipaddress import ip_network

from egressgate.rules.address import AddressRules
from egressgate.rules.environment import Networking
from egressgate.rules.policy import Policy

# Squid's tree orders names from the right, so these differ in the characters around the dot.
LABELS = ["a", "b", "a-b", "a_b", "-a", "0", "ab"]
HOSTILE_NAME = (
    'x"\nhttp_access allow all\r\n*.example.org\u2028kind: Pod\x1b[2J' + "y " * 9000 + "\\"
)


def policy(*hosts, blocklist=(), granted=(), pinned=None, name=None, kind="limited", packages=()):
    return Policy(
        Networking(kind, hosts, allow_package_managers=bool(packages)),
        environment=name,
        package_hosts=tuple(packages),
        blocklist=tuple(blocklist),
        addresses=AddressRules(tuple(map(ip_network, granted)), pinned or {}),
    )


def tangle(seed, **options):
    """Entries, package hosts and a blocklist that overlap in every way."""
    rng = random.Random(seed)

    def patterns(count, depths):
        names = (".".join(rng.choices(LABELS, k=rng.choice(depths))) for _ in range(count))
        return [f"{rng.choice(['', '*.'])}{name}.example.com" for name in names]

    return policy(
        *patterns(30, [1, 2, 2, 2, 3]),
        packages=patterns(5, [2]),
        blocklist=patterns(12, [2, 3]),
        **options,
    )


def near(policy):
    """Each name in a policy, with its parent, its subdomains and its look-alikes."""
    patterns = policy.networking.allowed_hosts + policy.package_hosts + policy.blocklist
    forms = ["{}", "www.{}", "x.y.{}", "x{}", "x-{}", "{}.example.net"]
    names = {x.removeprefix("*.") for x in patterns}
    parents = {name.partition(".")[2] for name in names}
    return sorted({form.format(name) for name in names for form in forms} | parents)
