from typing import Any

import click

from egressgate.cli.options import format_option, given, settings_options
from egressgate.cli.output import echo_json, echo_problems
from egressgate.files.policy import build_policy, choose_environment
from egressgate.files.problems import printable, quote
from egressgate.rules.advice import near_miss, remedy
from egressgate.rules.host import InvalidHost
from egressgate.rules.policy import Policy, Verdict
from egressgate.settings import OPTIONS, CannotRun, Settings

_WHY = {
    "allowed_host": 'matches "{}" in allowed_hosts',
    "package_manager": "is on the package-manager list",
    "unrestricted": "passes, as the environment is unrestricted",
    "host_not_allowed": "is not in allowed_hosts",
    "blocklisted": 'matches "{}" in the blocklist',
    "private_dest_ip": "is not a public address",
}
_LABELS = {
    "allow": click.style("allow", "green", bold=True),
    "deny": click.style("deny ", "red", bold=True),
}
_SELF_HOSTED = "is not limited by the API: your own network decides"


@click.command()
@click.argument("targets", metavar="[TARGET]...", nargs=-1)
@settings_options(option for option in OPTIONS if option.affects_verdicts)
@format_option("text", "json")
@click.pass_context
def explain(ctx: click.Context, /, targets: tuple[str, ...], output: str, **values: Any) -> None:
    """Say whether hosts or URLs would pass, and by which rule.

    With no target, list every rule in force. Nothing is looked up. Exits 1 if a target is refused.

    \b
    Example:
      egressgate explain -c environment.yaml https://api.example.com/v1 example.com
    """
    settings = Settings(**given(values))
    definition = choose_environment(settings)
    policy, warnings = build_policy(settings, definition)
    echo_problems(warnings, err=True)
    verdicts = [(target, _decide(policy, target)) for target in targets]
    if definition.environment.self_hosted:
        _abstain(policy.environment, verdicts, output)
    elif targets:
        _show_verdicts(policy, verdicts, output)
        ctx.exit(0 if all(verdict for _, verdict in verdicts) else 1)
    else:
        _list_rules(policy, output)


def _abstain(name: str | None, verdicts: list[tuple[str, Verdict]], output: str) -> None:
    """A self-hosted environment has no rules, so neither "allow" nor "deny" would be true."""
    if output == "json":
        unknown = dict.fromkeys(("allowed", "rule", "hint", "fix")) | {"reason": "self_hosted"}
        rows = [{"target": target, "host": x.host, **unknown} for target, x in verdicts]
        echo_json(
            {"environment": name, "type": "self_hosted", "targets" if rows else "rules": rows}
        )
        return
    for _, verdict in verdicts:
        click.echo(f"n/a    {click.style(verdict.host, bold=True)} {_SELF_HOSTED} (self_hosted)")
    if not verdicts:
        click.secho(printable(f"{name or 'The environment'} {_SELF_HOSTED}."), bold=True)


def _show_verdicts(policy: Policy, verdicts: list[tuple[str, Verdict]], output: str) -> None:
    if output == "json":
        rows = [_as_json(policy, *pair) for pair in verdicts]
        kind = policy.networking.type
        echo_json({"environment": policy.environment, "type": kind, "targets": rows})
        return
    for _, verdict in verdicts:
        _echo_verdict(policy, verdict)


def _decide(policy: Policy, target: str) -> Verdict:
    try:
        return policy.decide(target)
    except InvalidHost as error:
        raise CannotRun(f"{quote(target)} is not a host or URL: {error}.") from None


def _as_json(policy: Policy, target: str, verdict: Verdict) -> dict[str, object]:
    return {
        "target": target,
        "host": verdict.host,
        "allowed": verdict.allowed,
        "reason": verdict.reason,
        "rule": verdict.rule,
        "hint": near_miss(policy, verdict),
        "fix": remedy(policy, verdict),
    }


def _echo_verdict(policy: Policy, verdict: Verdict) -> None:
    label = _LABELS["allow" if verdict else "deny"]
    why = _WHY[verdict.reason].format(verdict.rule)
    click.echo(f"{label}  {click.style(verdict.host, bold=True)} {why} ({verdict.reason})")
    for note in filter(None, [near_miss(policy, verdict), remedy(policy, verdict)]):
        click.echo(f"       {note}")


def _list_rules(policy: Policy, output: str) -> None:
    networking, addresses = policy.networking, policy.addresses
    packages = policy.package_hosts if networking.allow_package_managers else ()
    rules = [
        *(("deny", "blocklisted", rule) for rule in policy.blocklist),
        *(("allow", "allowed_host", rule) for rule in networking.allowed_hosts),
        *(("allow", "package_manager", rule) for rule in packages),
        ("allow", "unrestricted", "every other host")
        if networking.type == "unrestricted"
        else ("deny", "host_not_allowed", "every other host"),
        *(("allow", "allow_address", str(network)) for network in addresses.granted),
        *(("allow", "add_host", f"{host}={','.join(x)}") for host, x in addresses.pinned.items()),
        ("deny", "private_dest_ip", "every other address that is not public"),
    ]
    if output == "json":
        rows = [dict(zip(("decision", "reason", "rule"), row, strict=True)) for row in rules]
        echo_json({"environment": policy.environment, "type": networking.type, "rules": rows})
        return
    click.secho(
        printable(f"{policy.environment or 'The environment'} is {networking.type}."), bold=True
    )
    click.echo("\n".join(f"{_LABELS[x]}  {why:16}  {printable(rule)}" for x, why, rule in rules))
