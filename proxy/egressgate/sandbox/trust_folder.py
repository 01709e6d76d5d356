"""The folder of trust files that `env` writes, and that a sandbox sees all of."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Iterable
from pathlib import Path, PurePath

from egressgate.files.authority import LAYOUTS
from egressgate.net.trust import read_roots
from egressgate.sandbox.trust import APT_CONFIG, certificates_in, trust_files, without_earlier_ca
from egressgate.settings import CannotRun, Settings, state_folder

# Root's apt downloads as the user _apt, who could not read the bundle. apt does the same by itself
# for the other files that are out of that user's reach.
_APT_STAYS_ROOT = b'APT::Sandbox::User "root";\n'


def check_apart(out: Path, settings: Settings, secret_files: Iterable[Path]) -> None:
    """Raises `CannotRun` if the folder holds a key or a secret, or would come to."""
    folders = (settings.ca_folder, Settings().ca_folder)
    keys = (folder / key for folder in folders for key, _ in LAYOUTS)
    # A key's file may be a link to somewhere else.
    private = (settings.ca_folder, settings.vault, *secret_files, *filter(Path.exists, keys))
    for path in filter(None, private):
        if path.resolve().is_relative_to(out.resolve()):
            raise CannotRun(
                f"The sandbox will see all of {out}, and {path} is in it. "
                "Give --out a folder of its own."
            )


def write_trust(
    ca: bytes, upstream_ca: Path | None, out: Path | None, mounted_at: PurePath | None
) -> PurePath:
    """Returns the folder as the sandbox sees it."""
    roots = without_earlier_ca(read_roots(upstream_ca))
    out = out or _default_folder(ca, roots, mounted_at)
    out = out.resolve() if ".." in out.parts else out.absolute()
    files = trust_files(ca, roots, mounted_at or out)
    if upstream_ca and upstream_ca.resolve() in (out.resolve() / name for name in files):
        raise CannotRun(f"{upstream_ca} would be overwritten. Give --out a folder of its own.")
    try:
        if not out.is_dir():
            out.mkdir(parents=True, exist_ok=True)
            out.chmod(0o755)  # whatever the umask: a sandbox is often another user
        if os.geteuid() == 0 and not mounted_at and not _is_open_to_all(out):
            files[APT_CONFIG] += _APT_STAYS_ROOT
        for name, content in files.items():
            _replace(out / name, content)
    except OSError as error:
        raise CannotRun(f"Cannot write to {out}: {error.strerror}. Choose with --out.") from None
    return mounted_at or out


def _default_folder(ca: bytes, roots: str, mounted_at: PurePath | None) -> Path:
    """One for each content, as shells that were set up earlier still use theirs."""
    content = b"".join([ca, *certificates_in(roots), os.fsencode(mounted_at or "")])
    return state_folder() / "trust" / hashlib.sha256(content).hexdigest()[:12]


def _is_open_to_all(folder: Path) -> bool:
    on_the_way = (folder, *folder.parents, *folder.resolve().parents)
    return all(x.stat().st_mode & stat.S_IXOTH for x in on_the_way)


def _replace(path: Path, content: bytes) -> None:
    """By a rename, so that no reader sees half, and no link left by a sandbox is followed."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", delete_on_close=False) as file:
        file.write(content)
        os.fchmod(file.fileno(), 0o644)
        file.close()
        Path(file.name).replace(path)
