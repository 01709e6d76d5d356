"""From options and the files that they name to a `Policy`."""

from dataclasses import replace

from egressgate.files.environment import NO_NETWORKING, SELF_HOSTED, read_environments
from egressgate.files.host_list import BUILT_IN_PACKAGE_HOSTS, read_host_list
from egressgate.files.problems import Problem, Report, quote
from egressgate.rules.address import AddressRules
from egressgate.rules.advice import entry_warning
from egressgate.rules.environment import Environment, Networking
from egressgate.rules.host import Host, format_authority
from egressgate.rules.policy import Policy
from egressgate.settings import CannotRun, Settings

_WHAT_TO_WRITE = (
    "Say what to enforce: `networking: {type: limited, allowed_hosts: [api.example.com]}`, "
    "or `networking: {type: unrestricted}`."
)


def load_policy(
    settings: Settings, *, enforcing: bool = True, previous: Policy | None = None
) -> tuple[Policy, list[Problem]]:
    """The policy and its warnings. Raises `InvalidFile` or `CannotRun`.

    The cloud leaves an environment without `networking` open. That is the answer when we only
    explain, and an error when we are `enforcing`. On a reload, pass the `previous` policy: a list
    that has turned blank is then taken for a failed write.
    """
    addresses = _address_rules(settings)
    report = Report(str(settings.config))
    environment = _choose_environment(settings, report, addresses)
    if enforcing and environment.networking is None:
        cause = SELF_HOSTED if environment.self_hosted else NO_NETWORKING
        where = " Put it in a file of its own." if environment.self_hosted else ""
        raise report.fatal(None, f"{cause} {_WHAT_TO_WRITE}{where}")

    networking = environment.networking or Networking("unrestricted")
    if networking.type == "limited":
        hosts = dict.fromkeys(networking.allowed_hosts + settings.allow_host)
        networking = replace(networking, allowed_hosts=tuple(hosts))
    policy = Policy(
        networking=networking,
        environment=environment.name,
        package_hosts=read_host_list(
            settings.package_hosts or BUILT_IN_PACKAGE_HOSTS,
            may_be_blank=not (previous and previous.package_hosts),
        ),
        blocklist=read_host_list(
            settings.blocklist, may_be_blank=not (previous and previous.blocklist)
        )
        if settings.blocklist
        else (),
        addresses=addresses,
        tcp_targets=frozenset(settings.allow_tcp),
        report_only=settings.report_only,
    )
    return policy, report.problems + _option_warnings(settings, policy)


def _address_rules(settings: Settings) -> AddressRules:
    pinned: dict[Host, tuple[str, ...]] = {}
    for host, address in settings.add_host:
        pinned[host] = (*pinned.get(host, ()), address)
    return AddressRules(settings.allow_address, pinned)


def _choose_environment(settings: Settings, report: Report, addresses: AddressRules) -> Environment:
    if settings.config is None:
        if not settings.allow_host:
            raise CannotRun("There is no policy. Give --config FILE or --allow-host PATTERN.")
        return Environment(networking=Networking())

    environments = read_environments(settings.config, report, addresses)
    report.raise_errors()
    chosen = [x for x in environments if settings.environment in (None, x.name)]
    if len(chosen) != 1:
        names = ", ".join(quote(x.name or "") for x in environments[:20])
        count = f"{len(chosen)} environments"
        if settings.environment is not None:
            count += f" named {quote(settings.environment)}"
        raise report.fatal(None, f"The file holds {count}. Pick one with --environment: {names}.")
    return chosen[0]


def _option_warnings(settings: Settings, policy: Policy) -> list[Problem]:
    entries, tcp = Report("--allow-host"), Report("--allow-tcp")
    for pattern in settings.allow_host:
        if policy.networking.type == "unrestricted":
            entries.warn(None, "The environment is unrestricted, so this option changes nothing.")
        elif warning := entry_warning(pattern, policy.addresses):
            entries.warn(None, warning)
    for host, port in settings.allow_tcp:
        if not policy.judge(host).allowed:
            tcp.warn(None, f"{format_authority(host, port)} opens nothing until {host} is allowed.")
    return entries.problems + tcp.problems
