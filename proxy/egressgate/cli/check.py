from dataclasses import asdict
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import click

from egressgate.cli.options import format_option
from egressgate.cli.output import echo_json, echo_problems
from egressgate.files.environment import read_environments
from egressgate.files.problems import InvalidFile, Problem, Report, UnreadableFile, printable
from egressgate.rules.address import AddressRules
from egressgate.rules.environment import Environment
from egressgate.words import count


class _Result(NamedTuple):
    file: str
    status: int
    problems: list[Problem]
    environments: list[Environment]  # none, unless the file passes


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
    results = [_check(path, strict) for path in paths]
    status = max(result.status for result in results)
    if output == "json":
        echo_json(
            {
                "ok": status == 0,
                "problems": [asdict(x) for result in results for x in result.problems],
                "environments": [_as_json(x.file, y) for x in results for y in x.environments],
            }
        )
    else:
        for result in results:
            _echo_result(result)
    ctx.exit(status)


def _check(path: Path, strict: bool) -> _Result:
    report = Report(str(path))
    try:
        definitions = read_environments(path, report, AddressRules())
    except InvalidFile as error:
        status = 2 if isinstance(error, UnreadableFile) else 1
        return _Result(report.file, status, report.problems, [])
    problems = report.problems
    if any(strict or problem.severity == "error" for problem in problems):
        return _Result(report.file, 1, problems, [])
    return _Result(report.file, 0, problems, [x.environment for x in definitions])


def _echo_result(result: _Result) -> None:
    for problems in batched(result.problems, 1000):  # all at once would triple the memory
        echo_problems(problems)
    ok = click.style("ok:", "green", bold=True)
    for environment in result.environments:
        click.echo(f"{printable(result.file)}: {ok} {printable(_summary(environment))}")


def _as_json(file: str, environment: Environment) -> dict[str, object]:
    return {
        "file": file,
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
