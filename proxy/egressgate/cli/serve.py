import logging
from typing import Any

import click

from egressgate.cli.options import given, settings_options
from egressgate.cli.output import show_messages
from egressgate.rules.host import format_authority
from egressgate.settings import OPTIONS, Settings

logger = logging.getLogger(__name__)


@click.command()
@settings_options(OPTIONS)
def serve(**values: Any) -> None:
    """Run the proxy.

    Each option can also be set as EGRESSGATE_<NAME>. Changed files are reloaded.

    \b
    Example:
      egressgate serve -c environment.yaml --log decisions.jsonl
    """
    import asyncio

    from egressgate.addon import host  # mitmproxy takes half a second to import

    show_messages()
    asyncio.run(host.serve(Settings(**given(values)), _greet))


def _greet(_: object, host: str, port: int) -> None:
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    logger.info(
        "egressgate is listening on %s. Try it:\n  curl -i -x http://%s http://blocked.example.net/",
        format_authority(host, port),
        format_authority(reachable, port),
    )
