"""The sandbox's view of the files: the user's own, but for what would undo the confinement."""

import os
import socket
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from egressgate.sandbox.run import kernel
from egressgate.sandbox.run.aliases import with_aliases
from egressgate.sandbox.run.covers import Covers, cover, is_a
from egressgate.sandbox.run.kernel import MS_BIND, MS_REC, mount
from egressgate.sandbox.run.network import HOST_NAME_ADDRESS, NAME_SERVER
from egressgate.sandbox.trust import BUNDLE, JAVA_STORE
from egressgate.settings import CannotRun

TRUST_FOLDER = Path("/run/egressgate")

_WORKSHOP = Path("/run/.egressgate")  # covered up once it has served
_PLAIN = kernel.MS_NOSUID | kernel.MS_NODEV
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_JAVA_STORES = ("/etc/ssl/certs/java/cacerts", "/etc/pki/ca-trust/extracted/java/cacerts")


@dataclass
class View:
    trust: dict[str, bytes] = field(default_factory=dict)
    hidden: list[Path] = field(default_factory=list)
    read_only: list[Path] = field(default_factory=list)


def arrange(view: View, covers: Covers) -> None:
    """Call this inside the new mount namespace."""
    here = Path.cwd()
    mount("none", "/", MS_REC | kernel.MS_PRIVATE)
    overlays = {"/etc/resolv.conf": f"nameserver {NAME_SERVER}\nsearch .\n".encode()}
    hosts = f"127.0.0.1 localhost\n::1 localhost\n{HOST_NAME_ADDRESS} {socket.gethostname()}\n"
    overlays["/etc/hosts"] = os.fsencode(hosts)
    if view.trust:
        overlays |= dict.fromkeys(_SYSTEM_BUNDLES, view.trust[BUNDLE])
        overlays |= dict.fromkeys(_JAVA_STORES, view.trust[JAVA_STORE])
    targets = {Path(x): Path(x).resolve() for x in overlays if Path(x).exists()}

    hidden, read_only = with_aliases(view.hidden), with_aliases(view.read_only)
    steps = {step for x in hidden + read_only if is_a(bool, x) for step in _steps(x.absolute())}

    for run in {Path("/run"), Path("/var/run").resolve()}:
        if run.is_dir():
            mount("tmpfs", run, _PLAIN, "tmpfs", "mode=755")
    _make_own_run(view.trust)
    covers.make_blank(blank := _WORKSHOP / "blank")
    _pin(steps, blank)
    for path in [*read_only, Path("/sys")]:
        if is_a(stat.S_ISREG, path) or is_a(stat.S_ISDIR, path):
            cover(path, path)
    for path in hidden:
        covers.hide(path)
        if is_a(stat.S_ISDIR, path):
            mount("tmpfs", path, _PLAIN | kernel.MS_RDONLY, "tmpfs")
    for number, (path, target) in enumerate(targets.items()):
        (source := _WORKSHOP / str(number)).write_bytes(overlays[str(path)])
        if not target.exists():  # it was a link into /run
            target.parent.mkdir(parents=True, exist_ok=True)
            target.touch()
        covers.overlay(path, source)
    mount("tmpfs", _WORKSHOP, _PLAIN | kernel.MS_RDONLY, "tmpfs")
    try:
        os.chdir(here)  # or relative paths would lead under the new mounts
    except OSError as error:
        cause = "/run is hidden" if here.is_relative_to("/run") else error.strerror
        raise CannotRun(f"The command cannot start in {here}: {cause}.") from None


def mount_proc() -> None:
    """Call this in process 1."""
    mount("proc", "/proc", _PLAIN | kernel.MS_NOEXEC, "proc")
    for name in ("sys", "sysrq-trigger", "irq", "bus"):  # root needs no capability to write these
        if (path := Path("/proc", name)).exists():
            cover(path, path)


def _make_own_run(trust: dict[str, bytes]) -> None:
    for folder in (_WORKSHOP, TRUST_FOLDER, Path("/run/lock"), Path(f"/run/user/{os.getuid()}")):
        folder.mkdir(0o700, parents=True)
    for name, content in trust.items():
        (TRUST_FOLDER / name).write_bytes(content)


def _pin(steps: Iterable[Path], blank: Path) -> None:
    """Keep these folders and links from being renamed or replaced.

    Linux refuses that for whatever has a mount on it, in any view. So they get one in a view that
    is out of sight: in the real one, a mount would also stop files from moving in and out.
    """
    (root := _WORKSHOP / "root").mkdir()
    (empty := _WORKSHOP / "empty").mkdir()
    mount("/", root, MS_BIND | MS_REC)
    for step in sorted(steps, key=lambda x: -len(x.parts)):
        if step.is_relative_to("/proc") or step.is_relative_to("/run"):
            continue
        with suppress(FileNotFoundError):  # a socket's folder may have gone
            fd = os.open(root / step.relative_to("/"), os.O_PATH | os.O_NOFOLLOW)
            is_folder = stat.S_ISDIR(os.fstat(fd).st_mode)
            mount(empty if is_folder else blank, f"/proc/self/fd/{fd}", MS_BIND)
            os.close(fd)


def _steps(path: Path) -> Iterator[Path]:
    """Each folder and link that resolving the path goes through."""
    for part in (*reversed(path.parents[:-1]), path):
        step = part.parent.resolve() / part.name
        if step.is_symlink():
            yield step
            if not step.is_relative_to("/proc"):
                yield from _steps(step.parent / step.readlink())
        elif part.name != ".." and step.is_dir():
            yield step
