"""The `egressgate` command. Exit status: 0 fine, 1 a finding, 2 could not run."""

from importlib import import_module
from typing import Any

import click

from egressgate.cli.output import echo_problems
from egressgate.files.problems import InvalidFile, printable
from egressgate.settings import CannotRun

_COMMANDS = [
    *("run", "serve", "env", "token"),
    *("check", "explain", "audit", "suggest", "probe", "export", "addon-path", "completion"),
]


class _Commands(click.Group):
    """Each command is in the module of its name, and is imported only when it is wanted."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = cmd_name.replace("-", "_")
        return (
            getattr(import_module(f"egressgate.cli.{name}"), name)
            if cmd_name in _COMMANDS
            else None
        )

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
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="egressgate")
def main() -> None:
    """A forward proxy for sandboxes that enforces an environment's `networking` block."""
