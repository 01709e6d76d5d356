from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import click

from egressgate.cli.options import format_option
from egressgate.cli.output import count, echo_json, echo_problems
from egressgate.files.environment import read_environments
from egressgate.files.problems import InvalidFile, Report, UnreadableFile, printable
from egressgate.rules.address import AddressRules
from egressgate.rules.environment import Environment


@click.command()
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@format_option("text", "json")
@click.pass_context
def check(ctx: click.Context, paths: tuple[Path, ...], strict: bool, output: str) -> None:
    """Show the errors that the API would give for environments, and warnings.

    Exits 1 if there is an error, and 2 if a file cannot be read.

    \b
    Example:
      egressgate check environments/*.yaml
    """
    status, files = 0, []
    for path in paths:
        report, environments = Report(str(path)), []
        with suppress(InvalidFile):
            try:
                environments = read_environments(path, report, AddressRules())
            except UnreadableFile:
                status = 2
        if report.errors or (strict and report.problems):
            status = status or 1
        files.append((report, [] if report.errors else environments))

    if output == "json":
        echo_json(
            {
                "ok": status == 0,
                "problems": [asdict(x) for report, _ in files for x in report.problems],
                "environments": [_as_json(report, x) for report, found in files for x in found],
            }
        )
    else:
        for report, environments in files:
            echo_problems(report.problems)
            for environment in environments:
                ok = click.style("ok:", "green", bold=True)
                click.echo(f"{printable(report.file)}: {ok} {printable(_summary(environment))}")
    ctx.exit(status)


def _as_json(report: Report, environment: Environment) -> dict[str, object]:
    return {
        "file": report.file,
        "name": environment.name,
        "type": "self_hosted" if environment.self_hosted else "cloud",
        "networking": environment.networking and environment.networking.as_block(),
    }


def _summary(environment: Environment) -> str:
    networking = environment.networking
    if environment.self_hosted:
        rules = "self-hosted"
    elif networking is None or networking.type == "unrestricted":
        rules = "unrestricted"
    else:
        rules = f"limited to {count(len(networking.allowed_hosts), 'listed host')}"
        rules += " and the package managers" if networking.allow_package_managers else ""
    return f"{environment.name} is {rules}" if environment.name else rules
