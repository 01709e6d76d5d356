"""Files in no folder. A sandbox cannot reach them, and a read-only container can make them."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

_MFD_CLOEXEC = 1


def nameless_file() -> int:
    if sys.platform != "linux":
        with tempfile.TemporaryFile() as file:
            return os.dup(file.fileno())
    import ctypes  # a Python built for an old glibc, as conda's is, has no `os.memfd_create`

    fd: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"egressgate", _MFD_CLOEXEC)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd


@contextmanager
def memory_file(data: bytes) -> Iterator[str]:
    """A path, for libraries that read keys and roots only from files. Only Linux's is nameless."""
    if sys.platform == "linux":
        with os.fdopen(nameless_file(), "wb", buffering=0) as file:
            file.write(data)
            yield f"/proc/self/fd/{file.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as named:
            named.write(data)
            yield named.name
