"""A path for libraries that read keys and roots only from files."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def memory_file(data: bytes) -> Iterator[str]:
    """On Linux it is in no folder, so a sandbox that shares our files cannot reach it."""
    if sys.platform == "linux":
        with os.fdopen(os.memfd_create("egressgate"), "wb", buffering=0) as file:
            file.write(data)
            yield f"/proc/self/fd/{file.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as named:
            named.write(data)
            yield named.name
