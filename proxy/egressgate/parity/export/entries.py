"""A policy's entries, as targets with simpler rules need them."""

from collections.abc import Callable, Iterable, Iterator

from egressgate.rules.host import is_address
from egressgate.rules.pattern import Pattern, base_of
from egressgate.rules.policy import Policy
from egressgate.words import some


def is_wildcard(pattern: Pattern) -> bool:
    return pattern.startswith("*.")


def is_literal(pattern: Pattern) -> bool:
    return is_address(base_of(pattern))


def wildcards_over(pattern: Pattern) -> Iterator[Pattern]:
    """Every other pattern that covers all that this one does."""
    name: str = base_of(pattern)
    while name := name.partition(".")[2]:
        yield Pattern(f"*.{name}")


def outermost(patterns: Iterable[Pattern]) -> list[Pattern]:
    """The same hosts, with no entry that another covers."""
    distinct = dict.fromkeys(patterns)
    return [x for x in distinct if distinct.keys().isdisjoint(wildcards_over(x))]


class Entries:
    """What a `limited` policy opens, and a note on each thing that had to be left out."""

    def __init__(self, policy: Policy) -> None:
        networking, addresses = policy.networking, policy.addresses
        packages = policy.package_hosts if networking.allow_package_managers else ()
        self._blocklist = policy.blocklist
        blocked = set(policy.blocklist)
        self.allowed = [
            x
            for x in dict.fromkeys(networking.allowed_hosts + packages)
            if blocked.isdisjoint([x, *wildcards_over(x)])
        ]
        self.notes: list[str] = []
        self.leave_out(
            lambda x: addresses.always_refuses(base_of(x)),
            "an address that is not public needs --allow-address",
        )
        if addresses.pinned:
            self.notes.append(
                f"--add-host is not exported, so DNS decides for {some(list(addresses.pinned))}."
            )

    def leave_out(self, is_unfit: Callable[[Pattern], bool], why: str) -> None:
        if unfit := dict.fromkeys(filter(is_unfit, self.allowed)):
            self.allowed = [x for x in self.allowed if x not in unfit]
            self.notes.append(f"Left out {some(list(unfit), 10)}: {why}.")

    def holes(self) -> list[Pattern]:
        """The blocklist's entries that take a part out of an allowed wildcard."""
        allowed = set(self.allowed)
        return [x for x in outermost(self._blocklist) if not allowed.isdisjoint(wildcards_over(x))]

    def leave_out_wildcards_with_holes(self, target: str) -> None:
        """For a target that can only allow."""
        holed = {wildcard for hole in self.holes() for wildcard in wildcards_over(hole)}
        self.leave_out(
            holed.__contains__,
            f"{target} cannot take the blocklist's names out of a wildcard. "
            "List the subdomains that you need",
        )
