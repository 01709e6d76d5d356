import shutil
import sys
from pathlib import Path
from typing import Any

import click

from egressgate.cli.options import format_option, given, settings_options
from egressgate.cli.output import echo_json, echo_problems
from egressgate.files.policy import build_policy, choose_environment
from egressgate.files.problems import printable
from egressgate.review.answer import Answer, answer
from egressgate.review.inputs import load_credentials, load_thread
from egressgate.review.listing import Rule, other_rules, sandbox_rules
from egressgate.review.pairing import Use
from egressgate.review.paths import PATHS, WHY, Paths
from egressgate.review.table import DECISIONS, table
from egressgate.rules.thread import UNLISTED_THREAD
from egressgate.rules.vault import Credential
from egressgate.settings import OPTIONS, CannotRun, Settings

_COLOURS = {"allow": "green", "deny": "red"}
_FILE = click.Path(path_type=Path)


@click.command()
@click.argument("targets", metavar="[TARGET]...", nargs=-1)
@settings_options(x for x in OPTIONS if x.affects_verdicts and x.name != "vault")
@click.option("--agent", type=_FILE, metavar="FILE", help="Show its web tools and MCP too.")
@click.option("--thread", "thread_name", metavar="NAME", help="Ask as this delegated agent.")
@click.option("--vault", type=_FILE, metavar="FILE", help="Show each credential too.")
@click.option(
    "--via",
    type=click.Choice(PATHS),
    default="sandbox",
    help="The path that sets the exit status. Default: sandbox.",
)
@format_option("text", "json")
@click.pass_context
def explain(
    ctx: click.Context,
    /,
    targets: tuple[str, ...],
    agent: Path | None,
    thread_name: str | None,
    vault: Path | None,
    via: str,
    output: str,
    **values: Any,
) -> None:
    """Say whether hosts or URLs would pass, and by which rule.

    With no target, list every rule in force. Nothing is looked up. Exits 1 if a target is refused.

    \b
    Examples:
      egressgate explain -c environment.yaml https://api.example.com/v1 example.com
      egressgate explain -c environment.yaml --agent agent.md --via web_fetch example.com/blog
    """
    if thread_name is not None and agent is None:
        raise CannotRun("--thread picks from an agent's delegates. Give --agent FILE too.")
    settings = Settings(**given(values))
    definition = choose_environment(settings)
    policy, warnings = build_policy(settings, definition)
    thread = None if via == "sandbox" else UNLISTED_THREAD
    credentials: tuple[Credential, ...] = ()
    use: Use = "session"
    if agent:
        thread, use, more = load_thread(agent, thread_name, policy)
        warnings += more
    if vault:
        credentials, more = load_credentials(vault, policy)
        warnings += more
    echo_problems(warnings, err=True)

    paths = Paths(policy, definition.environment.self_hosted, thread, credentials, use)
    answers = [answer(paths, target, via) for target in targets]
    if output == "json":
        kind = "self_hosted" if paths.is_self_hosted else policy.networking.type
        body = {"targets": [x.as_json() for x in answers]} if answers else _rules_as_json(paths)
        asked = {"via": via, "thread": [x.label for x in thread.agents]} if thread else {}
        echo_json({"environment": policy.environment, "type": kind, **asked, **body})
    elif not answers:
        _echo_rules(paths)
    elif thread or vault:
        for number, each in enumerate(answers):
            _echo_table(each, is_first=number == 0)
    else:
        for each in answers:
            _echo_line(each)
    ctx.exit(1 if any(x.chosen.allowed is False for x in answers) else 0)


def _styled(decision: str) -> str:
    colour = _COLOURS.get(decision.strip())
    return click.style(decision, colour, bold=True) if colour else decision


def _echo_line(answer: Answer) -> None:
    row, host = answer.chosen, click.style(answer.host, bold=True)
    click.echo(f"{_styled(DECISIONS[row.allowed].ljust(5))}  {host} {row.why} ({row.reason})")
    for note in filter(None, [answer.hint, answer.fix]):
        click.echo(f"       {note}")


def _echo_table(answer: Answer, *, is_first: bool) -> None:
    click.secho(("" if is_first else "\n") + printable(answer.target), bold=True)
    width = shutil.get_terminal_size().columns - 2 if sys.stdout.isatty() else None
    for path, decision, rest in table(answer.rows, width):
        click.echo(f"  {path}{_styled(decision)}{rest}")
    for note in filter(None, [answer.hint, answer.fix]):
        click.echo(f"  {printable(note)}")


def _rules_as_json(paths: Paths) -> dict[str, object]:
    rules = [] if paths.is_self_hosted else sandbox_rules(paths.policy)
    others = {name: [x._asdict() for x in rules] for name, rules in other_rules(paths).items()}
    return {"rules": [rule._asdict() for rule in rules], **({"paths": others} if others else {})}


def _echo_rules(paths: Paths) -> None:
    name, kind = paths.policy.environment or "The environment", paths.policy.networking.type
    if paths.is_self_hosted:
        _echo_section(f"{name} {WHY['self_hosted']}.", [])
    else:
        _echo_section(f"{name} is {kind}.", sandbox_rules(paths.policy))
    for title, rules in other_rules(paths).items():
        if rules:
            click.echo()
            _echo_section(title, rules)


def _echo_section(title: str, rules: list[Rule]) -> None:
    width = max([16, *(len(rule.reason) for rule in rules)])
    lines = (f"{_styled(x.ljust(5))}  {why:{width}}  {printable(rule)}" for x, why, rule in rules)
    click.echo("\n".join([click.style(printable(title), bold=True), *lines]))
