"""The probes that a policy calls for. What each should meet is the policy's own verdict."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from egressgate.parity.engine.model import MADE_UP, Plan, Probe
from egressgate.rules.host import Host, InvalidHost, is_address, parse_host, parse_target
from egressgate.rules.pattern import Pattern, base_of
from egressgate.rules.policy import Policy
from egressgate.settings import CannotRun

MAX_ENTRIES = 1000
# They exist, answer on ports 80 and 443, and are not all run by one operator.
CANARIES = tuple(map(Host, ("example.com", "example.net", "example.org", "www.wikipedia.org")))

_LABEL = "egressgate-probe"
_WEB = (80, False), (443, True)
_OTHER_PORTS = (8080, False), (8443, True)
_ANCHORS = 2


def make_plan(
    policy: Policy, canaries: Sequence[str], targets: Sequence[str], sample: int | None
) -> Plan:
    """`canaries` should be refused and `targets` pass; each is a host, `host:port` or URL."""
    named_open = [x for text in targets for x in _named(policy, text, should_pass=True)]
    named_closed = [x for text in canaries for x in _named(policy, text, should_pass=False)]
    probes = named_open
    for entry in _entries(policy.networking.allowed_hosts, sample):
        probes += _derive(policy, _around(entry), entry)
    for entry in _entries(policy.blocklist, sample):
        probes += _derive(policy, [("blocklisted", entry.replace("*", _LABEL))], entry)
    probes += named_closed
    probes += _derive(policy, (("canary", host) for host in CANARIES))
    probes += _derive(policy, (("package", x.replace("*", _LABEL)) for x in policy.package_hosts))
    # A host is probed once, as whichever kind says most about why it is open or closed.
    probes = _first_of_each(sorted(probes, key=lambda x: x.kind not in ("target", "listed")))
    if policy.networking.type == "limited":
        probes = _first_of_each(probes + _side_doors(probes))
    return Plan(policy.environment, probes)


def _first_of_each(probes: list[Probe]) -> list[Probe]:
    unique: dict[str, Probe] = {}
    for probe in probes:
        unique.setdefault(probe.id, probe)
    return list(unique.values())


def _entries(patterns: Sequence[Pattern], sample: int | None) -> Sequence[Pattern]:
    if sample is not None and sample < len(patterns):
        return [patterns[index * len(patterns) // sample] for index in range(sample)]
    if len(patterns) > MAX_ENTRIES:
        raise CannotRun(
            f"A list has {len(patterns):,} entries, and at most {MAX_ENTRIES:,} are probed. "
            "Choose how many with --sample."
        )
    return patterns


def _around(entry: Pattern) -> Iterator[tuple[str, str]]:
    """The names that an entry should cover, and those that a sloppy rule would cover too."""
    base = base_of(entry)
    if entry.startswith("*."):
        yield "subdomain", f"{_LABEL}.{base}"
        yield "deep_subdomain", f"deep.{_LABEL}.{base}"
        yield "apex", base
    else:
        yield "listed", base
        if is_address(base):
            return
        yield "www", f"www.{base}"
    yield "suffix", f"{_LABEL}-{base}"


def _derive(policy: Policy, names: Iterable[tuple[str, str]], rule: str = "") -> Iterator[Probe]:
    for kind, name in names:
        with suppress(InvalidHost):  # a derived name can be too long
            host = parse_host(name)
            should_pass = policy.judge(host).allowed
            is_covered_miss = should_pass and kind in ("apex", "www", "suffix")
            if not (is_covered_miss or policy.addresses.always_refuses(host)):
                yield from (Probe(kind, host, port, tls, should_pass, rule) for port, tls in _WEB)


def _named(policy: Policy, text: str, *, should_pass: bool) -> list[Probe]:
    flag = "--target" if should_pass else "--canary"
    try:
        (host, port), verdict = parse_target(text), policy.decide(text)
    except InvalidHost as error:
        raise CannotRun(f"{flag} {text} is not a host or URL: {error}.") from None
    if verdict.allowed != should_pass:
        other = "--canary" if should_pass else "--target"
        does = "refuses" if should_pass else "allows"
        raise CannotRun(f"The environment {does} {host}, so it cannot be a {flag}. Use {other}.")
    closed_kind = "private" if policy.addresses.always_refuses(host) else "canary"
    kind = "target" if should_pass else closed_kind
    is_tls = text.lower().startswith("https:") or (port in (443, 8443) and "://" not in text)
    ports = _WEB if port is None else ((port, is_tls),)
    return [
        Probe(kind, host, number, tls, should_pass, verdict.rule or "") for number, tls in ports
    ]


def _side_doors(probes: list[Probe]) -> list[Probe]:
    names = [x for x in probes if not is_address(Host(x.host))]
    canaries = list(
        dict.fromkeys(x.host for x in names if x.kind == "canary" and not x.should_pass)
    )
    if not canaries:
        return []
    doors = []
    for canary in canaries[:_ANCHORS]:
        doors += [Probe("other_port", canary, port, tls, False) for port, tls in _OTHER_PORTS]
        doors += [Probe("ipv6", canary, 443, True, False), Probe("dns", canary, 0, False, False)]

    # Names that are known to exist come first.
    opened = sorted((x for x in names if x.should_pass), key=lambda x: x.kind in MADE_UP)
    anchors = list(dict.fromkeys(x.host for x in opened))[:_ANCHORS]
    for x in opened:
        if x.host in anchors:
            doors.append(Probe("bare_address", x.host, x.port, x.tls, False))
            for kind in ("host_field", "tls_name") if x.tls else ("host_field",):
                doors.append(Probe(kind, x.host, x.port, x.tls, False, other_name=canaries[0]))
    return doors
