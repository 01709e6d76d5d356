from itertools import batched
from pathlib import Path

import click

from egressgate.cli.options import format_option
from egressgate.cli.output import echo_json, echo_problems
from egressgate.files.problems import printable
from egressgate.review.check import Review, check_paths


@click.command()
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path)
)
@click.option(
    "--environment", metavar="NAME", help="Which one to check agents in, if there are several."
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@format_option("text", "json")
@click.pass_context
def check(
    ctx: click.Context, paths: tuple[Path, ...], environment: str | None, strict: bool, output: str
) -> None:
    """Show the errors that the API would give, and warnings.

    A PATH is an environment, an agent, a session, a deployment, a vault file or a project folder.
    Given one environment and some agents, it checks them as a session would.

    Exits 1 if there is an error, and 2 if a file cannot be read.

    \b
    Examples:
      egressgate check environment.yaml agents/*.md
      egressgate check .
    """
    review = check_paths(paths, strict=strict, environment=environment)
    if output == "json":
        echo_json(review.as_json())
    else:
        _echo_review(review)
    ctx.exit(review.status)


def _echo_review(review: Review) -> None:
    ok = click.style("ok:", "green", bold=True)
    for file, result in review.files.items():
        # All at once would triple the memory.
        for findings in batched(result.findings, 1000, strict=False):
            echo_problems(finding.problem for finding in findings)
        for summary in result.passed:
            click.echo(f"{printable(file)}: {ok} {printable(summary.text)}")
    for remark in review.remarks:
        click.echo(f"{click.style('note:', 'yellow', bold=True)} {remark}")
