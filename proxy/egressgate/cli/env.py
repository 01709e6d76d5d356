import hashlib
import os
import re
import shlex
import tempfile
from pathlib import Path, PurePath
from typing import Any

import click

from egressgate.cli.options import format_option, given, proxy_url_options, settings_options
from egressgate.cli.output import echo_json
from egressgate.files.authority import Authority, open_authority
from egressgate.files.problems import Report
from egressgate.files.vault import read_vault
from egressgate.net.trust import read_roots
from egressgate.rules.vault import Credential
from egressgate.sandbox.trust import trust_files
from egressgate.sandbox.variables import sandbox_variables, with_placeholders
from egressgate.settings import OPTIONS, CannotRun, Settings, state_folder

_SHARED = ("environment", "upstream_ca", "inspect", "ca_dir", "vault")
_UNSAFE_IN_DOTENV = re.compile(r"""[$#\\]|^["'\s]|\s$""")


@click.command()
@proxy_url_options
@click.option(
    "--out",
    metavar="DIR",
    type=click.Path(path_type=Path, file_okay=False),
    help="Write the trust files here. Default: under ~/.local/state/egressgate.",
)
@click.option(
    "--mounted-at",
    metavar="DIR",
    type=click.Path(path_type=PurePath),
    help="Where the sandbox sees that folder, if it is elsewhere.",
)
@settings_options(x for x in OPTIONS if x.name in _SHARED)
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
    settings = Settings(**given(values))
    present = os.environ if output == "shell" else {}
    if settings.inspect is False and not settings.vault:
        variables = sandbox_variables(proxy, None, present)
    else:
        credentials, authority = _credentials(settings), open_authority(settings.ca_folder)
        folder = _write_trust(settings, authority, out, mounted_at)
        variables = sandbox_variables(proxy, folder, present)
        variables = with_placeholders(variables, credentials, authority.placeholder_key)

    if output == "json":
        echo_json(variables)
    elif output == "shell":
        click.echo("\n".join(f"export {name}={shlex.quote(x)}" for name, x in variables.items()))
    elif unsafe := [name for name, x in variables.items() if _UNSAFE_IN_DOTENV.search(x)]:
        raise CannotRun(
            f"Programs read {unsafe[0]} in a dotenv file differently. Use another format."
        )
    else:
        click.echo("\n".join(f"{name}={x}" for name, x in variables.items()))  # Docker keeps quotes


def _credentials(settings: Settings) -> list[Credential]:
    if settings.vault is None:
        return []
    report = Report(str(settings.vault))
    credentials = read_vault(settings.vault, report, with_secrets=False).credentials
    report.raise_errors()
    if settings.environment is None and any(x.environment for x in credentials):
        raise CannotRun("The vault's credentials belong to environments. Give --environment NAME.")
    return [x for x in credentials if x.serves(settings.environment)]


def _write_trust(
    settings: Settings, authority: Authority, out: Path | None, mounted_at: PurePath | None
) -> PurePath:
    """Returns the folder as the sandbox sees it."""
    ca = authority.chain[-1]
    out = (out or state_folder() / "trust" / hashlib.sha256(ca).hexdigest()[:12]).absolute()
    if mounted_at and not mounted_at.is_absolute():
        raise CannotRun("--mounted-at takes an absolute path.")
    for private in filter(None, (settings.ca_folder, settings.vault)):
        if private.resolve().is_relative_to(out.resolve()):
            raise CannotRun(f"The sandbox will see all of {out}, and {private} is in it.")
    files = trust_files(ca, read_roots(settings.upstream_ca), mounted_at or out)
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            # By a rename, so that no reader sees half, and no link left by a sandbox is followed.
            with tempfile.NamedTemporaryFile(dir=out, prefix=".", delete=False) as file:
                file.write(content)
                os.fchmod(file.fileno(), 0o644)
            Path(file.name).replace(out / name)
    except OSError as error:
        raise CannotRun(f"Cannot write to {out}: {error.strerror}. Choose with --out.") from None
    return mounted_at or out
