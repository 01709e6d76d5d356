"""The proxy of one run. It ends when the front does, however that comes about."""

import asyncio
import json
import logging
import os
import select
import socket
from time import monotonic

from egressgate.gate.gate import Gate
from egressgate.gate.keeper import Keeper
from egressgate.gate.service import Service
from egressgate.listener.host import hosting
from egressgate.listener.listener import Entrance
from egressgate.sandbox.run import own_code
from egressgate.sandbox.run.account import Account
from egressgate.sandbox.run.lookout import CLIENT, Lookout
from egressgate.sandbox.run.names import StandIns
from egressgate.sandbox.run.network import Sockets

logger = logging.getLogger(__name__)

_MAX_SOCKETS = 253  # the most that one message can carry
_ACCEPT_SECONDS = 10
_DRAIN_SECONDS = 0.3


def guard(control: socket.socket, keeper: Keeper, stand_ins: StandIns, *, quiet: bool) -> None:
    """Take the sockets, say which files we run from, and serve until the front hangs up.

    The front sends one byte just before the command starts.
    """
    _, fds, _, _ = socket.recv_fds(control, 1, _MAX_SOCKETS)
    if fds:
        sockets = Sockets.from_flat([socket.socket(fileno=fd) for fd in fds])
        asyncio.run(_serve(control, keeper, sockets, stand_ins, quiet))


async def _serve(
    control: socket.socket, keeper: Keeper, sockets: Sockets, stand_ins: StandIns, quiet: bool
) -> None:
    loop, brief = asyncio.get_running_loop(), keeper.brief
    service = Service(brief, keeper.writer)
    account = Account(brief.rulebook.policies[None], brief.settings)
    if not quiet:
        keeper.writer.observers.append(account.observe)
    lookout = Lookout(service.gate, sockets, stand_ins)
    entrances = [Entrance(sock, lookout.locate, CLIENT) for sock in sockets.redirected]
    entrances.append(Entrance(sockets.proxy, None, CLIENT))

    async with hosting(service, entrances, hurry=lambda: True):
        keeper.announce()
        control.sendall(json.dumps(own_code.seal()).encode() + b"\n")
        control.setblocking(False)
        try:
            has_run = await loop.sock_recv(control, 1)
            await loop.sock_recv(control, 1)
        except OSError:
            has_run = b""
        await _hear_out(service.gate, entrances)
        lookout.finish()
    if has_run and not quiet:
        logger.info("%s", account.summary())
    os._exit(0)  # tearing mitmproxy's modules down would add a tenth of a second


async def _hear_out(gate: Gate, entrances: list[Entrance]) -> None:
    """The command has gone, but what it sent last may be unread, and has to be logged."""
    waiting = select.poll()
    for entrance in entrances:
        waiting.register(entrance.sock, select.POLLIN)
    usage, deadline = gate.clients.get(CLIENT).usage, monotonic() + _ACCEPT_SECONDS
    while waiting.poll(0) and monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.001)
    deadline = monotonic() + _DRAIN_SECONDS
    while usage.connections and monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.001)
