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
from egressgate.listener.connection import Connection
from egressgate.listener.host import hosting
from egressgate.listener.listener import Entrance, Listener
from egressgate.sandbox.run import EXITED, STARTED, own_code
from egressgate.sandbox.run.account import Account
from egressgate.sandbox.run.lookout import CLIENT, Lookout
from egressgate.sandbox.run.names import StandIns
from egressgate.sandbox.run.network import Sockets
from egressgate.words import count

logger = logging.getLogger(__name__)

_MAX_SOCKETS = 253  # the most that one message can carry
_ACCEPT_SECONDS = 10
_DRAIN_SECONDS = 0.3
_UPLOAD_SECONDS = 30
_TLS_HELLO = b"\x16"


def guard(control: socket.socket, keeper: Keeper, stand_ins: StandIns, *, quiet: bool) -> None:
    """Take the sockets, say which files we run from, and serve until the command has gone."""
    _, fds, _, _ = socket.recv_fds(control, 1, _MAX_SOCKETS)
    if fds:
        sockets = Sockets.from_flat([socket.socket(fileno=fd) for fd in fds])
        asyncio.run(_serve(control, keeper, sockets, stand_ins, quiet))


async def _serve(
    control: socket.socket, keeper: Keeper, sockets: Sockets, stand_ins: StandIns, quiet: bool
) -> None:
    brief = keeper.brief
    service = Service(brief, keeper.writer)
    account = Account(brief.rulebook.policies[None], brief.settings)
    if not quiet:
        keeper.writer.observers.append(account.observe)
    lookout = Lookout(service.gate, sockets, stand_ins)
    entrances = [Entrance(sock, lookout.locate, CLIENT) for sock in sockets.redirected]
    entrances.append(Entrance(sockets.proxy, None, CLIENT))

    async with hosting(service, entrances, hurry=lambda: True) as listener:
        keeper.announce()
        control.sendall(json.dumps(own_code.seal()).encode() + b"\n")
        control.setblocking(False)
        has_run = await _hears(control, STARTED)
        has_exited = has_run and await _hears(control, EXITED)
        await _hear_out(service.gate, entrances)
        if has_exited:
            await _finish_uploads(listener, control, quiet)
        lookout.finish()
    if has_run and not quiet:
        logger.info("%s", account.summary())
    os._exit(0)  # tearing mitmproxy's modules down would add a tenth of a second


async def _hears(control: socket.socket, word: bytes) -> bool:
    try:
        return await asyncio.get_running_loop().sock_recv(control, 1) == word
    except OSError:
        return False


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


async def _finish_uploads(listener: Listener, control: socket.socket, quiet: bool) -> None:
    """A command may exit once the kernel has its last bytes, and trust it to send them on."""
    hang_up, start, has_told = asyncio.create_task(_hears(control, b"")), monotonic(), quiet
    while left := sum(map(_has_more_to_send, listener.connections)):
        uploads, waited = count(left, "upload"), monotonic() - start
        if hang_up.done() or waited >= _UPLOAD_SECONDS:
            logger.warning("egressgate: cut %s left unfinished.", uploads)
            return
        if waited >= 1 and not has_told:
            logger.info("egressgate: finishing %s, for up to %d s.", uploads, _UPLOAD_SECONDS)
            has_told = True
        await asyncio.sleep(0.02)


def _has_more_to_send(connection: Connection) -> bool:
    stream = connection.stream
    return not (stream.has_ended or stream.is_broken or connection.unread.startswith(_TLS_HELLO))
