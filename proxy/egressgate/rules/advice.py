"""What to tell a person about a risky entry, or about a host that nearly matched."""

from egressgate.rules.address import AddressRules
from egressgate.rules.host import DEFAULT_PORTS, Host, is_address
from egressgate.rules.pattern import Pattern, base_of
from egressgate.rules.policy import Policy, Verdict
from egressgate.rules.suffixes import is_shared

# Hosts that package tools use, but that the cloud's list leaves out.
_PACKAGE_GAPS = {
    "golang.org": "Go resolves golang.org/x modules here when it bypasses the module proxy",
    "ports.ubuntu.com": "Ubuntu on Arm installs from here",
    "keyserver.ubuntu.com": "add-apt-repository fetches keys here",
    "search.maven.org": "Maven's search runs here",
    "gist.githubusercontent.com": "raw gists come from here",
    "index.docker.io": "some container tools reach Docker Hub by this name",
    "production.cloudfront.docker.com": "Docker Hub's layers can come from here",
    "pkg-containers.githubusercontent.com": "ghcr.io's layers come from here",
}


def entry_warning(pattern: Pattern, addresses: AddressRules) -> str | None:
    """Why a valid entry may not do what its author meant."""
    if pattern.startswith("*.") and is_shared(base_of(pattern)):
        return (
            f'"{pattern}" covers a public suffix or shared hosting, where anyone can get a name '
            "and receive the sandbox's data. List the exact hosts instead."
        )
    if addresses.always_refuses(base_of(pattern)):
        return (
            f'"{pattern}" is not a public address, so it stays refused. '
            "Only the proxy's --allow-address or --add-host can open it."
        )
    return None


def near_miss(policy: Policy, verdict: Verdict) -> str | None:
    """Why someone might have expected an unlisted host to pass."""
    if verdict.reason != "host_not_allowed":
        return None
    host = verdict.host
    if is_address(host):
        return "An IP address matches only itself, even if a listed name resolves to it."
    if policy.packages.match(host):
        return "It is a package-manager host, which `allow_package_managers: true` would open."
    if policy.networking.allow_package_managers and (gap := _package_gap(host)):
        return f"The package-manager list leaves this host out, though {gap}."

    listed = policy.listed
    if f"*.{host}" in listed:
        return f'"*.{host}" covers subdomains only, not {host} itself.'
    if f"www.{host}" in listed:
        return f'"www.{host}" is listed, but {host} is another host.'
    parent: str = host
    while parent := parent.partition(".")[2]:
        if parent in listed and "." in parent:
            return f'"{parent}" matches only itself; "*.{parent}" would cover its subdomains.'
        if policy.networking.allow_package_managers and parent in policy.packages:
            return f"The package-manager list has {parent}, but not this subdomain of it."
    return None


def _package_gap(host: Host) -> str | None:
    if "debian" in host.split(".")[:-1]:
        return "Debian installs from here; of the apt mirrors, only Ubuntu's are listed"
    return _PACKAGE_GAPS.get(host)


def remedy(policy: Policy, verdict: Verdict) -> str | None:
    """What would let a refused host through."""
    if verdict.reason == "blocklisted":
        return "No environment can allow it while it is on the blocklist."
    if verdict.allowed:
        return None
    steps = []
    if verdict.reason == "host_not_allowed":
        steps.append(f'add this line under allowed_hosts:  - "{verdict.host}"')
    if policy.addresses.always_refuses(verdict.host):
        address = policy.addresses.known_addresses(verdict.host)[0]
        steps.insert(0, f"start the proxy with --allow-address {address}")
    return f"To allow it, {', and '.join(steps)}"


def needs_allow_tcp(kind: str | None, reason: str | None, port: int | None) -> bool:
    """Whether listing the host would not let such an attempt through, but --allow-tcp too would."""
    is_other_port = reason == "host_not_allowed" and port not in DEFAULT_PORTS.values()
    return kind == "tcp" and bool(port) and (is_other_port or reason == "protocol_not_allowed")
