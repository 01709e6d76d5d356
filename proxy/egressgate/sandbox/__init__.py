"""The sandbox's side: what it needs in order to use the proxy, and confining a command to it."""
