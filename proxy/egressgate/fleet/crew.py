"""Whoever serves the clients: one worker in this process, or a supervisor with several."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from egressgate.fleet.meter import Reading
from egressgate.gate.keeper import Follower


class Crew(Follower, Protocol):
    @property
    def is_ready(self) -> bool: ...

    def working(self, hurry: Callable[[], bool]) -> AbstractAsyncContextManager[object]:
        """Serves within the block, and then drains until `hurry` says to stop."""

    async def measure(self) -> Reading: ...
