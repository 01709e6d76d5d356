"""Code to plant in the proxy's process, and peers that push until they are held back."""

import select
import signal
from contextlib import contextmanager, suppress

from tests.support.resources import MIB

PORTABLE = """\
import os

from egressgate.net import pipes, poller

pipes.MAX_PIPES = 0
poller.make_poller = poller.Poller
vars(poller).pop("Epoller", None)  # so that any use of these two fails the test
vars(os).pop("splice", None)
"""

FLOOD = 64 * MIB
"""Far more than the kernel's buffers on the way can hold."""
_QUIET_MILLISECONDS = 300


def planted(directory, code):
    """The variables that make Python run this code as the proxy starts."""
    (directory / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": directory}


def descriptor_limit(soft, hard):
    return f"import resource\nresource.setrlimit(resource.RLIMIT_NOFILE, ({soft}, {hard}))\n"


@contextmanager
def frozen(proxy):
    """Whatever is sent meanwhile, the proxy finds all at once."""
    proxy.process.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        proxy.process.signal(signal.SIGCONT)


def push(stream, block):
    """Repeat a block until the peer stops taking it, or up to `FLOOD`. How many bytes left."""
    sock, poll, sent = stream.sock, select.poll(), 0
    poll.register(sock, select.POLLOUT)
    timeout = sock.gettimeout()
    sock.setblocking(False)
    while sent < FLOOD and poll.poll(_QUIET_MILLISECONDS):
        with suppress(BlockingIOError):
            sent += sock.send(block[sent % len(block) :])
    sock.settimeout(timeout)
    return sent


def repeated(block, size):
    """What `push` sent."""
    return (block * (size // len(block) + 1))[:size]
