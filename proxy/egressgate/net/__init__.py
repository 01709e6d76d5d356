"""Sockets, without tasks or per-connection timers. Nothing here knows the rules."""
