"""What one run's command gets, and what is kept from it."""

import os
import secrets
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from egressgate.files.authority import LAYOUTS
from egressgate.gate.keeper import Keeper
from egressgate.sandbox.run.mounts import TRUST_FOLDER, View
from egressgate.sandbox.trust import trust_files
from egressgate.sandbox.variables import sandbox_variables, with_placeholders
from egressgate.settings import CannotRun, Settings, state_folder

_TELLING = 8  # a shorter secret may be part of any value by chance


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
    elif str(log) == "-" or (log.exists() and _is_shared(log)):
        raise CannotRun("--log needs a file of its own, which the command cannot write to.")
    return replace(settings, log=log.absolute())


def view_for(keeper: Keeper) -> View:
    settings, authority = keeper.brief.settings, keeper.brief.authority
    folders = {settings.ca_folder, Settings().ca_folder}
    keys = [folder / key for folder in folders for key, _ in LAYOUTS]
    hidden = list(filter(None, [settings.vault, *keeper.files.vault.files, *keys]))
    for path in (*hidden, settings.log):
        if path and os.path.isfile(path) and path.stat().st_nlink > 1:  # noqa: PTH113 (never raises)
            raise CannotRun(f"{path} has another hard link, by which the command could reach it.")
    rules = (settings.config, settings.blocklist, settings.package_hosts, settings.upstream_ca)
    return View(
        trust_files(authority.chain[-1], keeper.brief.roots, TRUST_FOLDER) if authority else {},
        hidden,
        list(filter(None, [*rules, settings.log, state_folder()])),
    )


def variables_for(keeper: Keeper, proxy_port: int) -> dict[str, str]:
    """The caller's own, less ours and any that holds a secret, and then the sandbox's."""
    authority, vault = keeper.brief.authority, keeper.files.vault
    held = [os.fsdecode(x.secret) for x in vault.credentials]
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("EGRESSGATE_")
        and name not in vault.variables
        and not any(x == value or (len(x) >= _TELLING and x in value) for x in held)
    }
    trust = TRUST_FOLDER if authority else None
    ours = sandbox_variables(f"http://127.0.0.1:{proxy_port}", trust, kept)
    if theirs := kept.get("JAVA_TOOL_OPTIONS"):
        ours["JAVA_TOOL_OPTIONS"] = f"{theirs} {ours['JAVA_TOOL_OPTIONS']}"
    if authority:
        credentials = keeper.brief.rulebook.policies[None].credentials
        ours = with_placeholders(ours, credentials, authority.placeholder_key)
    return kept | ours


def _is_shared(log: Path) -> bool:
    streams = (Path(f"/proc/self/fd/{fd}") for fd in range(3))
    return not log.is_file() or any(x.exists() and log.samefile(x) for x in streams)
