from typing import Any

import click

from egressgate.cli.options import given, settings_options
from egressgate.cli.output import echo_problems
from egressgate.files.policy import load_policy
from egressgate.files.problems import Problem
from egressgate.parity.export import TARGETS
from egressgate.settings import OPTIONS, Settings


@click.command()
@click.argument("target", type=click.Choice(list(TARGETS)))
@settings_options(option for option in OPTIONS if option.affects_verdicts)
def export(target: str, **values: Any) -> None:
    """Write the same policy for another firewall.

    What the target cannot say is left closed or refused, and each difference is named on stderr.

    \b
    Example:
      egressgate export squid -c environment.yaml > egressgate.conf
    """
    policy, warnings = load_policy(Settings(**given(values)))
    result = TARGETS[target](policy)
    click.echo(result.text, nl=False)
    echo_problems(warnings + [Problem(target, None, "warning", x) for x in result.notes], err=True)
