"""What one run's command gets, and what is kept from it."""

import os
import secrets
import tempfile
from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import unquote_to_bytes

from egressgate.files.authority import LAYOUTS
from egressgate.gate.keeper import Keeper
from egressgate.rules.upstream import Upstream
from egressgate.rules.vault import Credential
from egressgate.sandbox.run.inheritance import Inheritance
from egressgate.sandbox.run.mounts import TRUST_FOLDER, View
from egressgate.sandbox.run.network import own_names
from egressgate.sandbox.trust import trust_files
from egressgate.sandbox.variables import sandbox_variables, with_java_options, with_placeholders
from egressgate.settings import CannotRun, Settings, state_folder

_TELLING = 8  # a shorter secret may be part of any value by chance


def require_working_folder() -> None:
    try:
        Path.cwd()
    except OSError as error:
        raise CannotRun(f"The command cannot start in this folder: {error.strerror}.") from None


def with_log(settings: Settings) -> Settings:
    """The log has to be a file: a stream would be the command's to write to as well."""
    if (log := settings.log) is None:
        log = (
            state_folder()
            / "runs"
            / f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}.jsonl"
        )
        try:
            log.parent.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            message = f"Cannot keep a log in {log.parent}: {error.strerror}. Give --log FILE."
            raise CannotRun(message) from None
    elif str(log) == "-" or (log.exists() and not log.is_file()):
        raise CannotRun("--log needs a file of its own, which the command cannot write to.")
    return replace(settings, log=log.absolute())


def view_for(keeper: Keeper, inheritance: Inheritance) -> View:
    settings, authority = keeper.brief.settings, keeper.brief.authority
    folders = {settings.ca_folder, Settings().ca_folder}
    keys = [folder / key for folder in folders for key, _ in LAYOUTS]
    hidden = list(filter(None, [settings.vault, *keeper.files.vault.files, *keys]))
    for path in filter(None, (*hidden, settings.log)):
        _require_no_other_way_to(path, inheritance)
    rules = (settings.config, settings.blocklist, settings.package_hosts, settings.upstream_ca)
    environments = map(Path, keeper.files.paths())  # those in a folder may be links
    with suppress(OSError):  # or the command could make it, and put a CA of its own there
        state_folder().mkdir(0o700, parents=True, exist_ok=True)
    read_only = filter(None, [*rules, *environments, settings.log, state_folder()])
    return View(
        trust_files(authority.chain[-1], keeper.brief.roots, TRUST_FOLDER) if authority else {},
        [*_folders_of_their_own(hidden), *hidden],
        list(map(_by_its_own_name, read_only)),
    )


def variables_for(keeper: Keeper, inheritance: Inheritance, proxy_port: int) -> dict[str, str]:
    """The caller's own, less ours and any that holds a secret, and then the sandbox's."""
    authority, vault = keeper.brief.authority, keeper.files.vault
    upstream = keeper.brief.settings.upstream_proxy
    kept = {
        name: value
        for name, value in inheritance.variables.items()
        if not name.startswith("EGRESSGATE_")
        and name not in vault.variables
        and not _holds_a_secret(os.fsencode(value), vault.credentials, upstream)
    }
    trust = TRUST_FOLDER if authority else None
    ours = sandbox_variables(f"http://127.0.0.1:{proxy_port}", trust, kept, own_names())
    ours = with_java_options(ours, kept)
    if authority:
        credentials = keeper.brief.rulebook.policies[None].credentials
        ours = with_placeholders(ours, credentials, authority.placeholder_key)
    return kept | ours


def _holds_a_secret(
    value: bytes, credentials: Iterable[Credential], upstream: Upstream | None
) -> bool:
    held, readings = [x.secret for x in credentials], {value, unquote_to_bytes(value)}
    if upstream and upstream.login:
        login = b64decode(upstream.login)
        if any(login.removesuffix(b":") + b"@" in x for x in readings):  # in a URL, however short
            return True
        held += filter(None, [upstream.login, login.partition(b":")[2]])
    return any(x == y or (len(x) >= _TELLING and x in y) for x in held for y in readings)


def _by_its_own_name(path: Path) -> Path:
    """Nothing can be mounted on a file through a descriptor's name, such as /dev/stdin."""
    is_roundabout = path.is_relative_to("/dev") or path.is_relative_to("/proc")
    return path.resolve() if is_roundabout and path.is_file() else path


def _folders_of_their_own(files: list[Path]) -> set[Path]:
    """A file that is replaced from outside loses its cover, but a covered folder keeps it."""
    present = filter(os.path.isfile, files)
    paths = {y for x in present for y in (x.parent.resolve() / x.name, x.resolve())}
    in_use = [Path.cwd(), Path(tempfile.gettempdir()), state_folder()]
    folders = set()
    for folder in {path.parent for path in paths}:
        with suppress(OSError):
            others = (x for x in folder.iterdir() if x not in paths and x.name[:2] != "..")
            if not (any(others) or any(x.is_relative_to(folder) for x in in_use)):
                folders.add(folder)  # the kubelet keeps a secret's versions beside it, as `..data`
    return folders


def _require_no_other_way_to(path: Path, inheritance: Inheritance) -> None:
    """A mount guards a path, and not the file. A pipe has been emptied by now."""
    if not path.is_file():
        return
    if (file := path.stat()).st_nlink > 1:
        raise CannotRun(f"{path} has another hard link, by which the command could reach it.")
    if any(os.path.samestat(file, x) for x in inheritance.files.values()):
        raise CannotRun(f"{path} is open as a stream or descriptor, which the command would get.")
