from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
import msgspec

from egressgate.cli.options import Parsed, format_option, given, settings_options
from egressgate.cli.output import echo_json, echo_problems
from egressgate.files.policy import load_policy
from egressgate.parity.compare import compare, have_common_ground
from egressgate.parity.emit import standalone_script
from egressgate.parity.engine.model import Plan, ProbeError
from egressgate.parity.engine.program import RUN_FLAGS, TIMEOUT_HELP, parse_timeout
from egressgate.parity.engine.run import RESULT_FORMATS, TIMEOUT_SECONDS, RunOptions, run_plan
from egressgate.parity.engine.stored import read_results
from egressgate.parity.engine.views import aligned
from egressgate.parity.plan import MAX_ENTRIES, make_plan
from egressgate.settings import OPTIONS, CannotRun, Settings
from egressgate.words import count


def _run_options(command: Callable[..., None]) -> Callable[..., None]:
    for flag, metavar, description in reversed(RUN_FLAGS):
        command = click.option(flag, metavar=metavar, is_flag=not metavar, help=description)(
            command
        )
    return command


@click.command()
@settings_options(option for option in OPTIONS if option.affects_verdicts)
@click.option(
    "--target",
    "targets",
    metavar="HOST",
    multiple=True,
    help="A real name under a wildcard. Repeatable.",
)
@click.option(
    "--canary",
    "canaries",
    metavar="HOST",
    multiple=True,
    help="One more host that must be refused. Repeatable.",
)
@click.option(
    "--sample",
    type=click.IntRange(1, MAX_ENTRIES),
    metavar="N",
    help="Probe only this many entries of a list.",
)
@_run_options
@click.option(
    "--timeout", type=Parsed("SECONDS", parse_timeout), default=TIMEOUT_SECONDS, help=TIMEOUT_HELP
)
@format_option(*RESULT_FORMATS)
@click.option(
    "--emit",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write a script that needs only Python 3.9, and send nothing.",
)
@click.option(
    "--compare", "pair", nargs=2, metavar="A.json B.json", help="Show where two runs differ."
)
@click.pass_context
def probe(
    ctx: click.Context,
    /,
    targets: tuple[str, ...],
    canaries: tuple[str, ...],
    sample: int | None,
    emit: Path | None,
    pair: tuple[str, str] | None,
    **values: Any,
) -> None:
    """Test whether this network behaves as the environment says. Run it inside the sandbox.

    Exits 1 for a leak or a missing host, and 2 if nothing could be proved.

    \b
    Examples:
      egressgate probe -c environment.yaml --target assets.cdn.example.com
      egressgate probe -c environment.yaml --emit probe.py
    """
    options = RunOptions(**{field.name: values.pop(field.name) for field in fields(RunOptions)})
    try:
        if pair:
            ctx.exit(_compare(*pair, options))
        policy, warnings = load_policy(Settings(**given(values)))
        echo_problems(warnings, err=True)
        plan = make_plan(policy, canaries, targets, sample)
        ctx.exit(_emit(ctx, plan, emit) if emit else run_plan(plan, options))
    except ProbeError as error:
        raise CannotRun(str(error)) from None


def _emit(ctx: click.Context, plan: Plan, path: Path) -> int:
    for field in fields(RunOptions):
        if ctx.get_parameter_source(field.name) is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(
                "Give the options of a run to the emitted script, not to --emit."
            )
    try:
        with click.open_file(path, "w", "utf-8") as file:
            file.write(standalone_script(plan))
    except OSError as error:
        raise CannotRun(f"Cannot write {path}: {error.strerror}.") from None
    click.echo(f"Wrote {count(len(plan.probes), 'probe')}. Run it with python3.", err=True)
    return 0


def _compare(first: str, second: str, options: RunOptions) -> int:
    if options.output == "junit":
        raise click.UsageError("--compare prints a table or JSON.")
    runs = read_results(first), read_results(second)
    if not have_common_ground(*runs):
        raise CannotRun("No probe was conclusive in both runs, so there is nothing to compare.")
    differences = compare(*runs)
    decisive = sum(x.is_decisive for x in differences)
    if options.output == "json":
        echo_json({"differences": msgspec.to_builtins(differences)})
    else:
        rows = [["!" if x.is_decisive else "", x.id, x.first, x.second] for x in differences]
        if rows:
            click.echo("\n".join(aligned([["", "Probe", first, second], *rows])) + "\n")
        click.echo(
            f"{count(len(rows), 'difference')}; in {decisive}, only one sandbox got through."
        )
    return 1 if decisive or (options.strict and differences) else 0
