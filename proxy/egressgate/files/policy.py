"""From options and the files that they name to a `Policy`."""

from dataclasses import replace
from pathlib import Path

from egressgate.files.environment import Definition, read_environments, without_rules
from egressgate.files.host_list import BUILT_IN_PACKAGE_HOSTS, read_host_list
from egressgate.files.problems import Problem, Report, quote
from egressgate.rules.address import AddressRules
from egressgate.rules.advice import entry_warning
from egressgate.rules.environment import Environment, Networking
from egressgate.rules.host import Host, format_authority
from egressgate.rules.pattern import Pattern
from egressgate.rules.policy import Policy
from egressgate.settings import CannotRun, Settings


def load_policy(
    settings: Settings, *, previous: Policy | None = None
) -> tuple[Policy, list[Problem]]:
    """The policy to enforce, and its warnings. Raises `InvalidFile` or `CannotRun`.

    On a reload, pass the `previous` policy: a list that has turned blank is then taken for a
    failed write.
    """
    definition = choose_environment(settings)
    if definition.environment.networking is None:
        report = Report(str(settings.config))
        raise report.fatal(definition.line, without_rules(definition.environment))
    return build_policy(settings, definition, previous)


def choose_environment(settings: Settings) -> Definition:
    """The one environment that the options point at, in a file that is free of errors."""
    if settings.config is None:
        if not settings.allow_host:
            raise CannotRun("There is no policy. Give --config FILE or --allow-host PATTERN.")
        if settings.environment is not None:
            raise CannotRun("--environment picks from a file. Give --config FILE too.")
        return Definition(Environment(networking=Networking()), None, [])

    report = Report(str(settings.config))
    definitions = read_environments(settings.config, report, address_rules(settings))
    report.raise_errors()
    chosen = [x for x in definitions if settings.environment in (None, x.environment.name)]
    if len(chosen) == 1:
        return chosen[0]
    line = chosen[1].line if chosen else None
    raise report.fatal(line, _explain_choice(settings.environment, len(chosen), definitions))


def build_policy(
    settings: Settings, definition: Definition, previous: Policy | None = None
) -> tuple[Policy, list[Problem]]:
    """Add the options to an environment. As in the API, no `networking` means unrestricted."""
    environment = definition.environment
    policy = policy_for(settings, shared_policy(settings, previous), environment, environment.name)
    return policy, definition.problems + option_warnings(settings, [policy])


def shared_policy(settings: Settings, previous: Policy | None) -> Policy:
    """What the options add to every environment."""
    before = previous or Policy(Networking())
    return Policy(
        networking=Networking(),
        package_hosts=_read_list(
            settings.package_hosts or BUILT_IN_PACKAGE_HOSTS, before.package_hosts
        ),
        blocklist=_read_list(settings.blocklist, before.blocklist),
        addresses=address_rules(settings),
        tcp_targets=frozenset(settings.allow_tcp),
        report_only=settings.report_only,
    )


def policy_for(
    settings: Settings, shared: Policy, environment: Environment, name: str | None
) -> Policy:
    networking = environment.networking or Networking("unrestricted")
    if networking.type == "limited":
        hosts = dict.fromkeys(networking.allowed_hosts + settings.allow_host)
        networking = replace(networking, allowed_hosts=tuple(hosts))
    return replace(shared, networking=networking, environment=name)


def _read_list(path: Path | None, before: tuple[Pattern, ...]) -> tuple[Pattern, ...]:
    found = read_host_list(path, may_be_blank=not before) if path else ()
    return before if found == before else found  # so that comparing many policies is quick


def address_rules(settings: Settings) -> AddressRules:
    pinned: dict[Host, tuple[str, ...]] = {}
    for host, address in settings.add_host:
        pinned[host] = (*pinned.get(host, ()), address)
    return AddressRules(settings.allow_address, pinned)


def _explain_choice(wanted: str | None, matches: int, definitions: list[Definition]) -> str:
    names = [quote(name) for x in definitions if (name := x.environment.name)]
    listing = ", ".join(names[:20]) + (", …" if names[20:] else "")
    if wanted is None:
        fix = f"Pick one with --environment: {listing}." if names else "Keep one, or name them."
        return f"The file holds {matches:,} environments. {fix}"
    if matches:
        return f"{matches:,} environments are named {quote(wanted)}. Keep one, or rename the rest."
    return f"No environment is named {quote(wanted)}. The file names {listing or 'none'}."


def option_warnings(settings: Settings, policies: list[Policy]) -> list[Problem]:
    """About options that are unwise, or that do nothing for any of the policies."""
    policy = policies[0]
    entries, blocklist, tcp = map(Report, ("--allow-host", "--blocklist", "--allow-tcp"))
    for pattern in settings.allow_host:
        if all(x.networking.type == "unrestricted" for x in policies):
            entries.warn(None, "The environment is unrestricted, so this option changes nothing.")
        elif warning := entry_warning(pattern, policy.addresses):
            entries.warn(None, warning)
    if settings.blocklist and not policy.blocklist:
        blocklist.warn(None, "The file has no entries, so it refuses nothing.")
    for host, port in settings.allow_tcp:
        if not any(x.judge(host).allowed for x in policies):
            tcp.warn(None, f"{format_authority(host, port)} opens nothing until {host} is allowed.")
    return entries.problems + blocklist.problems + tcp.problems
