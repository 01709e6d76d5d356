"""Calls between a supervisor and a worker, in both directions, over a socket pair of their own.

The messages are pickles. No other process holds either end.
"""

import asyncio
import itertools
import logging
import pickle
import socket
from typing import Any

logger = logging.getLogger(__name__)


class Channel:
    def __init__(self, sock: socket.socket, target: object) -> None:
        """The other end may call the target's coroutine methods. They start in the order called."""
        self._target = target
        self._streams = asyncio.ensure_future(asyncio.open_connection(sock=sock))
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._has_ended = False

    async def call(self, method: str, *args: object) -> Any:
        """Raises `ConnectionError` if the call fails or the other end is gone."""
        number = next(self._numbers)
        result = self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            if self._has_ended:
                raise ConnectionError
            await self._send(number, method, args)
            return await result
        finally:
            del self._waiting[number]

    async def listen(self) -> None:
        """Returns when the other end has gone."""
        reader, writer = await self._streams
        try:
            while True:
                size = int.from_bytes(await reader.readexactly(8))
                self._take(*pickle.loads(await reader.readexactly(size)))
        except EOFError, OSError:
            pass
        finally:
            self._has_ended = True
            writer.close()
            for number in self._waiting:
                self._take(number, None, ConnectionError())

    def _take(self, number: int, method: str | None, content: Any) -> None:
        if method:
            task = asyncio.create_task(self._answer(number, method, content))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        elif (result := self._waiting.get(number)) and not result.done():
            settle = result.set_exception if isinstance(content, Exception) else result.set_result
            settle(content)

    async def _answer(self, number: int, method: str, args: tuple[object, ...]) -> None:
        try:
            result = await getattr(self._target, method)(*args)
        except Exception:
            logger.exception("A worker and its supervisor could not agree.")
            result = ConnectionError()
        await self._send(number, None, result)

    async def _send(self, *message: object) -> None:
        _, writer = await self._streams
        if not writer.is_closing():
            data = pickle.dumps(message)
            writer.write(len(data).to_bytes(8) + data)
