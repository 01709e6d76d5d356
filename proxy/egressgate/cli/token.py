import re
from typing import Any
from urllib.parse import quote

import click

from egressgate.cli.options import Parsed, format_option, proxy_url_options, settings_options
from egressgate.cli.output import echo_json
from egressgate.files.token_keys import read_token_keys
from egressgate.gate.tokens import NAME, sign
from egressgate.settings import OPTIONS

_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _sandbox(text: str) -> str:
    if not NAME.fullmatch(text):
        raise ValueError("write up to 128 letters, digits and _.:-, led by a letter or digit")
    return text


def _environment(text: str) -> str:
    if not text:  # an unset shell variable
        raise ValueError("the name is empty")
    return text


def _duration(text: str) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,8})([smhd]?)", text)
    if match is None:
        raise ValueError("write seconds, or a time such as 30m, 12h or 7d")
    return int(match[1]) * _UNITS[match[2]]


@click.command()
@settings_options(x for x in OPTIONS if x.name == "token_key")
@click.option(
    "--sandbox", required=True, type=Parsed("NAME", _sandbox), help="Its name in the log."
)
@click.option(
    "--environment", required=True, type=Parsed("NAME", _environment), help="Whose rules it gets."
)
@click.option(
    "--ttl", default="24h", type=Parsed("TIME", _duration), help="How long it lasts. Default: 24h."
)
@proxy_url_options
@format_option("text", "json")
def token(
    token_key: Any, sandbox: str, environment: str, ttl: int, proxy: str, output: str
) -> None:
    """Print a proxy URL whose password names a sandbox and its environment.

    \b
    Example:
      egressgate token --token-key token.key --sandbox job-7 --environment api-access --ttl 2h
    """
    if token_key is None:
        raise click.UsageError("Missing option '--token-key'.")
    signed = sign(read_token_keys(token_key)[0], sandbox, environment, ttl)
    address = proxy.removeprefix("http://").rpartition("@")[2]
    url = f"http://{quote(sandbox, safe='')}:{signed}@{address}"
    if output == "json":
        echo_json({"url": url, "token": signed, "sandbox": sandbox, "environment": environment})
    else:
        click.echo(url)
