from datetime import datetime
from pathlib import Path
from typing import Any

import click
import msgspec

from egressgate.audit import suggestion
from egressgate.audit.formats import block
from egressgate.audit.report import Selection, integrity_notes
from egressgate.audit.traffic import Traffic
from egressgate.cli.logs import echo_notes, log_options, log_paths, read_into
from egressgate.cli.options import format_option, given, policy_options
from egressgate.cli.output import echo_json
from egressgate.files.environment import Definition
from egressgate.files.networking import MAX_ENTRIES
from egressgate.files.policy import build_policy, choose_environment
from egressgate.files.text import MAX_BYTES
from egressgate.rules.environment import Environment, Networking
from egressgate.rules.pattern import Pattern, PatternSet
from egressgate.settings import CannotRun, Settings


@click.command()
@log_options
@format_option("yaml", "json")
@policy_options("config", "environment", "blocklist", "package_hosts")
def suggest(
    logs: tuple[Path, ...],
    hosts: tuple[Pattern, ...],
    sandboxes: tuple[str, ...],
    since: datetime | None,
    until: datetime | None,
    output: str,
    **values: Any,
) -> None:
    """Print the narrowest `networking` block that admits the logged traffic.

    With -c, show it as a diff against that environment. Read it before you use it: the sandbox
    chose these hosts.

    \b
    Example:
      egressgate serve -c environment.yaml --report-only --log learned.jsonl
      egressgate suggest learned.jsonl -c environment.yaml
    """
    settings = Settings(**given(values))
    has_file = bool(settings.config or settings.environment)
    definition = choose_environment(settings) if has_file else Definition(Environment(), None, [])
    policy, _ = build_policy(settings, definition)
    current = policy.networking

    traffic = Traffic(since, until)
    read_into(traffic, log_paths(logs))
    logged_blocklist = [
        Pattern(x) for change in traffic.policies.values() for x in change.blocklist
    ]
    result = suggestion.suggest(
        filter(Selection(hosts, sandboxes).admits, traffic.tallies),
        # The log cannot show whether these are needed.
        Networking("limited", (), definition.environment.has_packages, current.allow_mcp_servers),
        policy.package_hosts,
        PatternSet([*policy.blocklist, *logged_blocklist]),
    )
    text = block.render(result)
    if len(result.entries) > MAX_ENTRIES or len(text.encode()) > MAX_BYTES:
        raise CannotRun(
            f"The log has {len(result.entries):,} hosts, which is more than a policy file holds. "
            "See `egressgate audit --by domain`, and choose some with --host."
        )

    if output == "json":
        echo_json(_as_json(result, current if has_file else None))
    elif has_file:
        for line in block.render_diff(result, current, str(settings.config)).splitlines():
            click.secho(line, fg={"+": "green", "-": "red"}.get(line[:1]))
    else:
        click.echo(text, nl=False)
    echo_notes(integrity_notes(traffic))


def _as_json(result: suggestion.Suggestion, current: Networking | None) -> dict[str, object]:
    document: dict[str, object] = msgspec.to_builtins(result)
    document["networking"] = result.networking.as_block()
    if current:
        before, after = set(current.allowed_hosts), set(result.networking.allowed_hosts)
        document |= {"added": sorted(after - before), "removed": sorted(before - after)}
    return document
