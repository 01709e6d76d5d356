from typing import Any

import click

from egressgate.cli.options import format_option, given, settings_options
from egressgate.cli.output import echo_json, echo_problems
from egressgate.files.policy import load_policy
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
    policy, warnings = load_policy(Settings(**given(values)), enforcing=False)
    echo_problems(warnings, err=True)
    if not targets:
        _list_rules(policy, output)
        return

    verdicts = [_decide(policy, target) for target in targets]
    if output == "json":
        results = [_as_json(policy, *pair) for pair in zip(targets, verdicts, strict=True)]
        echo_json({"environment": policy.environment, "targets": results})
    else:
        for verdict in verdicts:
            _echo_verdict(policy, verdict)
    ctx.exit(0 if all(verdicts) else 1)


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
    label = (
        click.style("allow", "green", bold=True)
        if verdict
        else click.style("deny ", "red", bold=True)
    )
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
    label = {"allow": click.style("allow", "green"), "deny": click.style("deny ", "red")}
    click.echo("\n".join(f"{label[x]}  {reason:16}  {rule}" for x, reason, rule in rules))
