"""The likely cause of each finding, and its fix."""

from __future__ import annotations

from egressgate.parity.engine.model import GOT_THROUGH, Result, Route

_LEAKS = {
    "apex": (
        "The wildcard rule covers its apex too, as Squid's `.example.com` does. "
        "Match only below it."
    ),
    "www": "An exact entry is matched as a domain with its subdomains. Match the whole name.",
    "suffix": (
        "Names are matched by their ending or as a substring. Anchor the rule at a dot and the end."
    ),
    "package": (
        "The package-manager hosts are open, though `allow_package_managers` is off. Close them."
    ),
    "bare_address": (
        "The firewall filters by address, which opens every other site on that address. "
        "Filter by name, in a proxy."
    ),
    "blocklisted": "A host on the blocklist passes. Refuse those before any rule that allows.",
    "other_port": "Only ports 80 and 443 are filtered. Refuse all other ports.",
    "ipv6": "IPv6 is not filtered. Apply the same rules to it, or turn it off.",
    "private": "A private address can be reached. Refuse whatever is not public unicast.",
}
_STRAY_RULE = "Some unlisted hosts pass. Look for a rule that the environment does not have."
_OPEN_FIREWALL = (
    "Unlisted hosts pass. Make refusing the default, and check that the rules are loaded."
)
_PAST_THE_PROXY = (
    "The proxy can be bypassed. Let the sandbox's network reach nothing but the proxy."
)
_SHARED_ADDRESS = (
    "It shares an address with an allowed host, so the firewall may filter only by address."
)
_MISSING_HOST = "An allowed host is refused. Add it, on ports 80 and 443."
_MISSING = {
    "subdomain": "The wildcard's subdomains are refused. Add the rule.",
    "deep_subdomain": (
        "The wildcard does not cover deeper subdomains, as Cilium's `*.` does not. Match any depth."
    ),
    "package": "A package-manager host is refused. Add the whole list: `egressgate export hosts`.",
}
_NOTES = {
    "other_refusal": "The cloud refuses with a 403 that names the host, which tells an agent why.",
    "tls_name": (
        "The TLS name is not checked against the target, so a shared server can serve other sites."
    ),
    "host_field": (
        "The Host field is not checked against the target. In HTTPS that takes opening TLS."
    ),
    "dns": (
        "Lookups of unlisted names are answered. If they are forwarded, names can carry data out."
    ),
    "inconclusive": (
        "--baseline settles most of these, and --target gives real names for a wildcard."
    ),
}


class Adviser:
    """Looks at the whole run, since one cause can be behind many findings."""

    def __init__(self, results: list[Result]) -> None:
        self._allowed_addresses = {
            x.sighting.address for x in results if x.probe.should_pass and x.sighting.address
        }
        self._open_routes = {x for x in ("proxy", "direct") if self._is_open(x, results)}
        self._missing_wildcards = {
            x.probe.rule for x in results if x.status == "missing" and x.probe.kind == "subdomain"
        }

    def advise(self, result: Result) -> str | None:
        probe = result.probe
        if result.status == "leak":
            return self._on_leak(result)
        if result.status != "missing":
            return _NOTES.get(probe.kind if result.status == "unpublished" else result.status)
        if probe.rule in self._missing_wildcards:
            return _MISSING["subdomain"]
        return _MISSING.get(probe.kind, _MISSING_HOST)

    def _on_leak(self, result: Result) -> str:
        if result.is_bypass:
            return _PAST_THE_PROXY
        if result.route in self._open_routes:
            return _OPEN_FIREWALL
        if self._shares_address(result) and result.probe.kind != "bare_address":
            return _SHARED_ADDRESS
        return _LEAKS.get(result.probe.kind, _STRAY_RULE)

    def _is_open(self, route: Route, results: list[Result]) -> bool:
        """Whether most canaries pass."""
        canaries = [
            x
            for x in results
            if x.route == route and x.probe.kind == "canary" and not x.probe.should_pass
        ]
        passed = [x for x in canaries if x.outcome in GOT_THROUGH and not self._shares_address(x)]
        return 2 * len({x.probe.host for x in passed}) > len({x.probe.host for x in canaries})

    def _shares_address(self, result: Result) -> bool:
        return result.sighting.address in self._allowed_addresses
