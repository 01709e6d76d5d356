from pathlib import Path

import click


@click.command()
def addon_path() -> None:
    """Print the path of the script for stock mitmproxy.

    \b
    Example:
      mitmdump -s "$(egressgate addon-path)" --set egress_config=environment.yaml
    """
    click.echo(Path(__file__).parents[1] / "addon" / "stock.py")
