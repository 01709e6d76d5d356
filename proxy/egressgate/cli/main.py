"""The `egressgate` command. Exit status: 0 fine, 1 a finding, 2 could not run."""

from typing import Any

import click

from egressgate.cli.addon_path import addon_path
from egressgate.cli.check import check
from egressgate.cli.explain import explain
from egressgate.cli.output import echo_problems
from egressgate.cli.serve import serve
from egressgate.files.problems import InvalidFile, printable
from egressgate.settings import CannotRun


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InvalidFile as invalid:
            echo_problems(invalid.problems, err=True)
        except CannotRun as error:
            click.echo(
                f"{click.style('error:', 'red', bold=True)} {printable(str(error))}", err=True
            )
        raise click.exceptions.Exit(2)


@click.group(
    cls=_Commands,
    commands=[serve, check, explain, addon_path],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="egressgate")
def main() -> None:
    """A forward proxy for sandboxes that enforces an environment's `networking` block."""
