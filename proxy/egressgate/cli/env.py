import os
import re
import shlex
from pathlib import Path, PurePath
from typing import Any

import click

from egressgate.cli.options import Parsed, format_option, given, proxy_url_options, settings_options
from egressgate.cli.output import echo_json, echo_problems
from egressgate.sandbox.outfit import set_up
from egressgate.settings import OPTIONS, CannotRun, Settings, reject_misspelt_variables

_SHARED = {
    x.name: x
    for x in OPTIONS
    if x.name in ("environment", "upstream_ca", "inspect", "ca_dir", "vault")
}
_UNSAFE_IN_DOTENV = re.compile(r"""[$#\\]|^["'\s]|\s$""")


def _absolute(text: str) -> PurePath:
    if not PurePath(text).is_absolute():
        raise ValueError("write an absolute path")
    return PurePath(text)


@click.command()
@proxy_url_options
@click.option(
    "--out",
    metavar="DIR",
    type=Parsed("DIR", _SHARED["ca_dir"].parse),
    help="Write the trust files here. Default: under ~/.local/state/egressgate.",
)
@click.option(
    "--mounted-at",
    metavar="DIR",
    type=Parsed("DIR", _absolute),
    help="Where the sandbox sees that folder, if it is elsewhere.",
)
@settings_options(_SHARED.values())
@format_option("shell", "dotenv", "json")
def env(
    proxy: str, out: Path | None, mounted_at: PurePath | None, output: str, **values: Any
) -> None:
    """Print the variables that a sandbox needs, and write the files that they name.

    Give it the proxy's --ca-dir and --vault. The proxy need not be running. With --no-inspect it
    prints only the proxy variables.

    \b
    Example:
      eval "$(egressgate env --vault vault.yaml)"
    """
    reject_misspelt_variables()
    # Only then are the caller's own variables the ones that these will be laid over.
    is_for_this_shell = output == "shell" and not mounted_at
    present = os.environ if is_for_this_shell else {}
    variables, warnings = set_up(Settings(**given(values)), proxy, present, out, mounted_at)
    echo_problems(warnings, err=True)

    if output == "json":
        echo_json(variables)
    elif output == "shell":
        lines = (f"export {name}={shlex.quote(x)}" for name, x in variables.items())
        click.echo(os.fsencode("\n".join(lines)))  # a path's own bytes, whatever the locale
    elif unsafe := [name for name, x in variables.items() if _UNSAFE_IN_DOTENV.search(x)]:
        raise CannotRun(
            f"Programs read {unsafe[0]} in a dotenv file differently. Use another format."
        )
    else:
        click.echo("\n".join(f"{name}={x}" for name, x in variables.items()))  # Docker keeps quotes
