import shutil
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from time import monotonic
from typing import Any

import click

from egressgate.audit.exports import read_exports
from egressgate.audit.formats import data, markdown, table
from egressgate.audit.replay import OtherRules
from egressgate.audit.report import Report, Selection, integrity_notes, make_report
from egressgate.audit.rows import GROUPINGS
from egressgate.audit.session import SessionFacts
from egressgate.audit.timeline import Timeline
from egressgate.audit.traffic import PATHS, Traffic
from egressgate.cli.logs import echo_notes, log_options, log_paths, read_into, require_records
from egressgate.cli.options import format_option, given, policy_options
from egressgate.cli.output import echo_problems
from egressgate.files.policy import build_policy, choose_environment, load_policy
from egressgate.files.problems import printable
from egressgate.log.follow import follow_logs
from egressgate.log.sources import STDIN
from egressgate.rules.pattern import Pattern
from egressgate.settings import Settings

_FORMATS: dict[str, Callable[[Report], str]] = {
    "table": table.render,
    "markdown": markdown.render,
    "csv": data.render_csv,
    "json": data.render_json,
}


@click.command()
@log_options
@click.option(
    "--events",
    "exports",
    metavar="FILE",
    multiple=True,
    type=click.Path(path_type=Path, allow_dash=True, readable=False),
    help="A session's exported events, for its web tools and MCP. Repeatable.",
)
@click.option(
    "--via", "paths", type=click.Choice(PATHS), multiple=True, help="Only this path. Repeatable."
)
@click.option("--denied", is_flag=True, help="Only rows with a refusal, real or report-only.")
@click.option("--by", type=click.Choice(list(GROUPINGS)), default="host", help="What a row is.")
@click.option("-f", "--follow", is_flag=True, help="Keep the table live, across rotation.")
@click.option(
    "--fail-on-denied", is_flag=True, help="Exit 1 if anything was, would be or may be refused."
)
@format_option(*_FORMATS, "html")
@policy_options("config", "environment", "allow_host", "blocklist", "package_hosts")
@click.option(
    "--agent",
    metavar="FILE",
    type=click.Path(path_type=Path, readable=False),
    help="An agent to replay the web tools against, which also gives its MCP servers' hosts.",
)
@click.pass_context
def audit(
    ctx: click.Context,
    /,
    logs: tuple[Path, ...],
    hosts: tuple[Pattern, ...],
    sandboxes: tuple[str, ...],
    since: datetime | None,
    until: datetime | None,
    exports: tuple[Path, ...],
    paths: tuple[str, ...],
    agent: Path | None,
    denied: bool,
    by: str,
    follow: bool,
    fail_on_denied: bool,
    output: str,
    **values: Any,
) -> None:
    """Show which hosts were tried, refused ones first.

    A LOG is a file, a .gz, a folder, or - for standard input, which is the default unless there
    is --events. With -c or --agent, also show which verdicts those rules would change.

    \b
    Examples:
      egressgate audit decisions.jsonl --denied --since 2h
      docker logs proxy | egressgate audit --format html > audit.html
      egressgate audit --events events.json -c tighter.yaml --agent agent.md
    """
    if follow and output != "table":
        raise click.UsageError("--follow shows a table, and takes no other --format.")
    if STDIN in logs and STDIN in exports:
        raise click.UsageError("Standard input can be a log or --events, but not both.")
    has_log = bool(logs or follow or not exports)
    other = _other_rules(values, agent, has_log=has_log)
    selection = Selection(hosts, sandboxes, denied, paths)
    timeline = Timeline(selection.admits)
    traffic = Traffic(since, until, timeline.add if output == "html" else None)
    traffic.has_log = has_log
    session = _read_events(traffic, exports, other) if exports else None

    def report_now() -> Report:
        return make_report(traffic, selection, by, other, session)

    if follow:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # to give the screen back
        with suppress(KeyboardInterrupt):
            _follow(traffic, log_paths(logs), report_now)
        require_records(traffic)
    elif traffic.has_log:
        read_into(traffic, log_paths(logs))

    report = report_now()
    if output == "html":
        from egressgate.audit.formats import html  # Jinja takes a while to import

        click.echo(html.render(report, timeline).encode())
    else:
        click.echo(_FORMATS[output](report), nl=False)
    echo_notes(report.notes)
    ctx.exit(1 if fail_on_denied and report.refusals else 0)


def _other_rules(
    values: dict[str, Any], agent_file: Path | None, *, has_log: bool
) -> OtherRules | None:
    policy = agent = None
    if any(values.values()):
        settings = Settings(**given(values))
        # A sandbox's attempts need a `networking` block. The other paths are open without one.
        policy, warnings = (
            load_policy(settings)
            if has_log
            else build_policy(settings, choose_environment(settings))
        )
        echo_problems(warnings, err=True)
    if agent_file:
        from egressgate.files.agent import load_agent  # most audits need none of it

        agent, warnings = load_agent(agent_file)
        echo_problems(warnings, err=True)
    return OtherRules(policy, agent) if policy or agent else None


def _read_events(
    traffic: Traffic, paths: tuple[Path, ...], other: OtherRules | None
) -> SessionFacts:
    from egressgate.audit.calls import add_calls  # it imports the agents' reader too

    return add_calls(traffic, read_exports(paths), other)


def _follow(traffic: Traffic, paths: list[Path], report_now: Callable[[], Report]) -> None:
    """On a terminal, redraw one screen. Elsewhere, print the table again when it has changed."""
    is_live, shown, next_at = sys.stdout.isatty(), None, 0.0
    click.echo("\x1b[?1049h\x1b[?7l" if is_live else "", nl=False)  # a spare screen; no wrapping
    try:
        for entries in follow_logs(paths, traffic.damage):
            if entries is not None:
                traffic.add(entries)
                continue
            size, notes = shutil.get_terminal_size(), integrity_notes(traffic)
            began, state = monotonic(), (traffic.records, notes, size)
            if began < next_at or state == shown:
                continue
            shown = state
            text = table.render(
                report_now(), max(size.lines - 5 - len(notes), 1) if is_live else None
            )
            lines = [*map(printable, notes), *text.splitlines()]
            if is_live:
                click.echo("\x1b[H" + "\x1b[K\n".join(lines[: size.lines]) + "\x1b[J", nl=False)
            else:
                click.echo("\n".join(lines) + "\n")
            next_at = monotonic() + 4 * (monotonic() - began)  # leave most of the time for reading
    finally:
        click.echo("\x1b[?7h\x1b[?1049l" if is_live else "", nl=False)
