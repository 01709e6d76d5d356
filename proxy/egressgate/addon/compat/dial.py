"""Make the engine use the socket that the gate dialled.

mitmproxy resolves a server's name by itself, which could give another address than the one that
was checked, and it tries addresses one after another. It has no hook for supplying a socket. The
`server_connect` hook runs in the task that then connects, so a context variable can carry one.
"""

import asyncio
import socket
from contextvars import ContextVar
from typing import Any

from mitmproxy.proxy import server

from egressgate.settings import CannotRun

dialled: ContextVar[socket.socket | None] = ContextVar("dialled", default=None)


class _Asyncio:
    """`asyncio`, as the engine's server module sees it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(asyncio, name)

    async def open_connection(
        self, *_: object, **__: object
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        if (sock := dialled.get()) is None:
            raise OSError("egressgate has not allowed this connection")
        return await asyncio.open_connection(sock=sock)


def apply() -> None:
    method = getattr(server.ConnectionHandler, "open_connection", None)
    names = method.__code__.co_names if method else ()
    if not {"asyncio", "open_connection"} <= set(names):
        raise CannotRun("This mitmproxy connects in a way that egressgate cannot guard. Use 12.3.")
    vars(server)["asyncio"] = _Asyncio()
