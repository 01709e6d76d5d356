"""Ports that stay a test's own, whatever runs beside it."""

import socket
from contextlib import contextmanager


@contextmanager
def reserved_port():
    """A port that is free at every address, and refuses connections until a server takes it.

    Meanwhile the kernel gives it to nobody who asks for any port, to listen on or to dial from.
    A server that names it and sets SO_REUSEADDR can listen there, at as many addresses as it likes.
    """
    both = socket.has_dualstack_ipv6()
    with socket.socket(socket.AF_INET6 if both else socket.AF_INET) as holder:
        if both:
            holder.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("", 0))
        yield holder.getsockname()[1]
