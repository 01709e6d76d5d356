"""egressgate in stock mitmproxy: mitmdump -s egress.py --set egress_config=environment.yaml"""

from egressgate.addon.stock import configure, load, running

__all__ = ["configure", "load", "running"]
