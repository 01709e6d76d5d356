"""Reading logs into a `Traffic`. A large plain file is shared out among the processor's cores.

We read its first part ourselves, and then take in the others' sums in order, so the result is that
of one pass. A part that is damaged, or whose process fails, we read ourselves too.
"""

import os
import signal
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

from egressgate.audit.traffic import MAX_OPEN, Part, Traffic
from egressgate.log.sources import STDIN, Source, identity

PART_BYTES = 16 * 1024 * 1024  # the least that repays starting a process
MAX_PARTS = 8


def read_logs(traffic: Traffic, paths: Iterable[Path], advance: Callable[[int], None]) -> None:
    """`advance` is told of each step through a file's bytes."""
    most = min(os.process_cpu_count() or 1, MAX_PARTS)
    for path in paths:
        source = Source(path, traffic.damage)
        may_share = traffic.takes_parts and path != STDIN
        if may_share and (cuts := source.cuts(PART_BYTES, most)):
            with suppress(OSError, NotImplementedError):  # no processes to be had: we read on
                _read_in_parts(traffic, path, source, cuts, advance)
        _read_on(traffic, source, None, advance)
        traffic.add(source.close())


def _read_on(
    traffic: Traffic, source: Source, until: int | None, advance: Callable[[int], None]
) -> None:
    position = source.file.tell() if source.file.seekable() else None
    while (entries := source.read(until)) is not None:
        traffic.add(entries)
        if position is not None:
            advance(source.file.tell() - position)
            position = source.file.tell()


def _read_in_parts(
    traffic: Traffic, path: Path, source: Source, cuts: list[int], advance: Callable[[int], None]
) -> None:
    file, parts = identity(os.fstat(source.file.fileno())), list(pairwise(cuts))
    quiet = signal.SIGINT, signal.SIG_DFL  # on Ctrl-C they end without a traceback
    context = get_context("fork" if sys.platform == "linux" else None)  # or each imports us anew
    with ProcessPoolExecutor(len(parts), context, signal.signal, quiet) as pool:
        sums = [pool.submit(_sum_up, path, file, start, stop) for start, stop in parts]
        for (start, stop), future in zip(parts, sums, strict=True):
            _read_on(traffic, source, start, advance)
            if not future.exception() and (result := future.result()):
                part, lines = result
                traffic.take_in(part)
                source.skip(stop, lines)
                advance(stop - start)


def _sum_up(path: Path, file: object, start: int, stop: int) -> tuple[Part, int] | None:
    """The part and its number of lines, unless it needs what came before to be reported."""
    part = Part()
    source = Source(path, part.damage)
    with source.file:
        if identity(os.fstat(source.file.fileno())) != file:
            return None
        source.skip(start, 0)
        while (entries := source.read(stop)) is not None:
            part.add(entries)
            if part.damage.places or len(part.left_over) + len(part.with_credentials) > MAX_OPEN:
                return None
    return part, source.lines
