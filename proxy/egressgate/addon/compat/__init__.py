"""Patches to mitmproxy itself. One that cannot apply stops start-up."""
