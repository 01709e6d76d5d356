"""The files of a project folder that could define a resource."""

import os
from collections.abc import Iterator
from pathlib import Path

from egressgate.files.lock import LOCK_FILE
from egressgate.files.problems import Report
from egressgate.files.reference import SUFFIXES

_SKIPPED = ("node_modules", "__pycache__", "site-packages", LOCK_FILE)


def files_in(folder: Path, report: Report) -> Iterator[Path]:
    """In name order, at any depth, less what is hidden or installed. No link to a folder is taken.

    A folder that cannot be listed is an error in the report.
    """

    def complain(error: OSError) -> None:
        report.error(None, f"Cannot list {error.filename}: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=complain):
        is_virtual_environment = "pyvenv.cfg" in names
        folders[:] = [] if is_virtual_environment else sorted(filter(_is_wanted, folders))
        wanted = (x for x in sorted(names) if _is_wanted(x) and x.lower().endswith(SUFFIXES))
        yield from filter(os.path.isfile, (Path(parent, name) for name in wanted))


def _is_wanted(name: str) -> bool:
    return not name.startswith(".") and name not in _SKIPPED
