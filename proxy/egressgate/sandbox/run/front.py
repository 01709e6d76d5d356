"""Setting a run up, in order. Any failure on the way means that the command does not start."""

import json
import logging
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from egressgate.files.authority import new_authority
from egressgate.gate.keeper import Keeper
from egressgate.sandbox.run import (
    STARTED,
    init,
    kernel,
    mirror,
    mounts,
    namespaces,
    network,
    own_code,
    plan,
)
from egressgate.sandbox.run.covers import Covers
from egressgate.sandbox.run.inheritance import Inheritance, set_aside
from egressgate.sandbox.run.names import StandIns
from egressgate.sandbox.run.privileges import system_call_filter
from egressgate.settings import CannotRun, Settings

logger = logging.getLogger(__name__)

MAX_TCP_TARGETS = 200


def run_confined(settings: Settings, arguments: list[str], *, quiet: bool) -> NoReturn:
    """Ends as the command does. Raises `InvalidFile` or `CannotRun` if it cannot start."""
    if len(settings.allow_tcp) > MAX_TCP_TARGETS:
        raise CannotRun(f"`run` takes at most {MAX_TCP_TARGETS} of --allow-tcp.")
    plan.require_working_folder()
    inheritance, calls, advice = set_aside(), system_call_filter(), namespaces.remedy()
    authority = None if settings.ca_dir else new_authority()
    keeper = Keeper(plan.with_log(settings), is_exposed=False, authority=authority)
    view = plan.view_for(keeper, inheritance)
    stand_ins = StandIns(host for host, _ in settings.allow_tcp)
    warden_pid, warden = _fork(lambda x: _be_warden(x, keeper, stand_ins, inheritance, quiet))

    try:
        covers = Covers(view.hidden, view.read_only)
        view.hidden += covers.outside_sockets()
        namespaces.enter()
        _keep_memory_private()
        sockets = network.build({(stand_ins.address_of(x), y) for x, y in settings.allow_tcp})
        variables = plan.variables_for(keeper, inheritance, sockets.proxy.getsockname()[1])
        view.read_only += map(Path, {*_hand_over(sockets, warden), *own_code.seal()})
        mounts.arrange(view, covers)
        namespaces.forbid_more()
        os.unshare(os.CLONE_NEWPID)
        signal.pthread_sigmask(signal.SIG_BLOCK, init.PASSED_ON)
        command = init.Command(arguments, variables, calls, inheritance, covers)
        waker, wake = mirror.waking_pipe()
        init_pid, inside = _fork(lambda x: _be_init(x, command, warden, wake, advice), packets=True)
    except BaseException as error:
        os.kill(warden_pid, signal.SIGKILL)  # it has served no one
        os.waitpid(warden_pid, 0)
        if isinstance(error, OSError):
            raise namespaces.explain(error, advice) from None
        raise

    os.close(wake)
    terminal = mirror.Terminal()
    inheritance.let_go()
    status = mirror.follow(inside, warden, waker)
    os.waitpid(init_pid, 0)  # by now the kernel has ended everything in the sandbox
    terminal.take_back()
    if os.WIFEXITED(status):
        mirror.wait_for_uploads(warden)
    warden.close()
    os.waitpid(warden_pid, 0)
    mirror.end_as(status)


def _keep_memory_private() -> None:
    """It holds the CA's key and the secrets: no debugger and no core file, here or in a child."""
    kernel.prctl(kernel.PR_SET_DUMPABLE, 0)


def _hand_over(sockets: network.Sockets, warden: socket.socket) -> list[str]:
    """The warden alone keeps the sockets, so they close if it dies. Returns its files."""
    with suppress(OSError), warden.makefile("rb") as replies:
        socket.send_fds(warden, [b"\0"], [sock.fileno() for sock in sockets.flat()])
        for sock in sockets.flat():
            sock.close()
        if line := replies.readline():
            paths: list[str] = json.loads(line)
            return paths
    raise CannotRun("The proxy did not start, so the command was not run.")


def _fork(
    work: Callable[[socket.socket], None], *, packets: bool = False
) -> tuple[int, socket.socket]:
    """Run a function in a child, which never returns. Gives its id, and a socket to it."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET if packets else socket.SOCK_STREAM)
    if pid := os.fork():
        theirs.close()
        return pid, ours
    try:
        ours.close()
        work(theirs)
    except CannotRun as error:
        logger.error("error: %s", error)
    except ConnectionError:
        pass  # the front has gone
    except BaseException:
        logger.exception("egressgate: an error of our own.")
    finally:
        os._exit(2)


def _be_warden(
    control: socket.socket,
    keeper: Keeper,
    stand_ins: StandIns,
    inheritance: Inheritance,
    quiet: bool,
) -> None:
    os.setsid()  # a signal to a process group crosses PID namespaces
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # systemd signals everyone; the command goes first
    _keep_memory_private()
    inheritance.let_go()
    from egressgate.sandbox.run.warden import guard  # while the front makes the namespaces

    guard(control, keeper, stand_ins, quiet=quiet)


def _be_init(
    front: socket.socket, command: init.Command, warden: socket.socket, wake: int, advice: str
) -> None:
    try:
        init.prepare()
    except OSError as error:
        front.send((2 << 8).to_bytes(4))  # the wait status of exit 2
        raise namespaces.explain(error, advice) from None
    warden.send(STARTED)
    warden.close()
    init.supervise(command, front, wake)
