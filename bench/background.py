"""Load that uses only the CPU time that nothing else on its core wants.

Bulk transfers through a fast proxy fill the load's core. At equal priority, a small request would
wait whole time slices for them there, and we would measure the scheduler instead of the proxy.
"""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from bench.errors import WrongAnswer

if TYPE_CHECKING:
    from bench.client import Client


def give_way() -> None:
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


@contextmanager
def in_background(work: Callable[[], None], client: Client) -> Iterator[None]:
    """Run the work in a child process, wait for its end, and add what it asked to the tally."""
    context = multiprocessing.get_context("fork")
    results, sender = context.Pipe(duplex=False)

    def child() -> None:
        give_way()
        client.asked.clear()
        work()
        sender.send(client.asked)

    process = context.Process(target=child, daemon=True)
    process.start()
    yield
    process.join()
    if process.exitcode:
        raise WrongAnswer("the load in the background failed")
    client.asked.update(results.recv())
