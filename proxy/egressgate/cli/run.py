import signal
import sys
from typing import Any

import click

from egressgate.cli.options import given, settings_options
from egressgate.log.messages import show_messages
from egressgate.settings import OPTIONS, CannotRun, Settings

_FOR_SERVE = (
    "listen",
    "allow_client",
    "transparent",
    "workers",
    "admin",
    "token_key",
    "sandbox_range",
)


@click.command(context_settings={"allow_interspersed_args": False})
@settings_options(x for x in OPTIONS if x.name not in _FOR_SERVE)
@click.option("-q", "--quiet", is_flag=True, help="Print no refusals, and no summary.")
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
def run(command: tuple[str, ...], quiet: bool, **values: Any) -> None:
    """Run one command with the proxy as its only way out.

    It needs Linux, but not root. TLS is opened under a CA made for this run, and the log goes to
    ~/.local/state/egressgate/runs unless --log names a file. The exit status is the command's.

    \b
    Example:
      egressgate run -c environment.yaml -- ./agent.sh
    """
    if sys.platform != "linux":
        raise CannotRun(
            "`run` needs Linux's namespaces. Use it in a Linux virtual machine, or put the command "
            "in a container behind `serve`."
        )
    if callable(signal.getsignal(signal.SIGINT)):  # as the bare command would, die of it
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from egressgate.sandbox.run.front import run_confined

    show_messages()
    run_confined(Settings(**{"inspect": True, **given(values)}), list(command), quiet=quiet)
