from typing import Any

import click

from egressgate.cli.options import given, settings_options
from egressgate.cli.output import show_messages
from egressgate.settings import OPTIONS, Settings


@click.command()
@settings_options(OPTIONS)
def serve(**values: Any) -> None:
    """Run the proxy.

    Each option can also be set as EGRESSGATE_<NAME>. Changed files are reloaded.

    \b
    Example:
      egressgate serve -c environment.yaml --log decisions.jsonl
    """
    from egressgate.listener import host  # mitmproxy takes half a second to import

    show_messages()
    host.serve(Settings(**given(values)))
