from typing import Any

import click

from egressgate.cli.options import given, settings_options
from egressgate.log.messages import show_messages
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
    from egressgate.fleet.serve import serve as run_proxy  # it is slow to import

    show_messages()
    run_proxy(Settings(**given(values)))
