"""Entering new namespaces as the same user, and explaining why that failed."""

import errno
import os
from contextlib import suppress
from pathlib import Path

from egressgate.settings import CannotRun

_TURNED_OFF = (
    "User namespaces are turned off, as they are inside another `egressgate run`. Otherwise, "
    "run `sudo sysctl user.max_user_namespaces=1000`."
)
# A setting, the value at which it stands in our way, and the remedy.
_OBSTACLES = (
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor restricts user namespaces here. Give egressgate's Python a profile with "
        "`userns,` or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`.",
    ),
    (
        "kernel/unprivileged_userns_clone",
        "0",
        "User namespaces are for root alone. Run `sudo sysctl kernel.unprivileged_userns_clone=1`.",
    ),
    ("user/max_user_namespaces", "0", _TURNED_OFF),
)
_IN_A_CONTAINER = (
    "In a container, allow user namespaces and an unmasked /proc (Docker: `--security-opt "
    "seccomp=unconfined --security-opt apparmor=unconfined --security-opt "
    "systempaths=unconfined`), or put the container behind `egressgate serve`."
)


def enter(as_id: int | None = None) -> None:
    """New user, network and mount namespaces. The process must have one thread.

    Inside, its user and group are the same as before, or else `as_id`.
    """
    user, group = os.geteuid(), os.getegid()
    os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNET | os.CLONE_NEWNS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{as_id or user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{as_id or group} {group} 1")


def forbid_more() -> None:
    """In a user namespace of its own, the command could step out from under our mounts."""
    Path("/proc/sys/user/max_user_namespaces").write_text("0")


def remedy() -> str:
    """What to try if namespaces fail. Ask before entering any, as the settings differ inside."""
    for name, value, advice in _OBSTACLES:
        with suppress(OSError):
            if Path("/proc/sys", name).read_text().strip() == value:
                if advice is _TURNED_OFF:  # hopeless, so say it before any lesser trouble
                    raise explain(OSError(errno.ENOSPC, ""), advice)
                return advice
    return _IN_A_CONTAINER


def explain(error: OSError, advice: str) -> CannotRun:
    if error.errno == errno.ENOSYS:
        advice = "It takes Linux 5.12 or later."
    elif error.errno not in (errno.EPERM, errno.EACCES, errno.ENOSPC, errno.EINVAL, errno.EROFS):
        advice = ""
    subject = f"{error.filename}: " if error.filename else ""
    cause = "no more namespaces are allowed" if error.errno == errno.ENOSPC else error.strerror
    return CannotRun(f"Cannot confine the command, so it was not run ({subject}{cause}). {advice}")
