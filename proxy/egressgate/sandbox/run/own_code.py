"""The files that we run from. The command is our user, so it could otherwise rewrite the proxy."""

import sys
import sysconfig
from pathlib import Path


def seal() -> list[str]:
    """Import no other package from now on, and give the paths that then need to be read-only.

    They are single packages, so that the command can still install others beside them.
    """
    library = Path(sysconfig.get_path("stdlib"))
    sys.path[:] = [x for x in sys.path if Path(x) in (library, library / "lib-dynload")]
    sys.dont_write_bytecode = True
    paths = set(sys.path)
    for name, module in list(sys.modules.items()):
        if "." not in name and (spec := getattr(module, "__spec__", None)):
            paths.update(spec.submodule_search_locations or [spec.origin or ""])
    for line in Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines():
        _, rights, *_, path = line.split(maxsplit=5)
        if "x" in rights:
            paths.add(path)
    found = {Path(x) for x in paths if x.startswith("/") and Path(x).exists()}
    return sorted(str(x) for x in found if found.isdisjoint(x.parents))
