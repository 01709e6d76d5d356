"""Share a slow build between pytest-xdist's workers, each of which runs session fixtures anew."""

import fcntl
import os

import pytest


def once(tmp_path_factory, name, make):
    """Call `make(directory)` in one worker, and give all the text it returns or how it ended."""
    base = tmp_path_factory.getbasetemp()
    directory = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"once-{name}"
    directory.mkdir(exist_ok=True)
    made, skipped, failed = (directory / outcome for outcome in ("made", "skipped", "failed"))
    with (directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if skipped.exists():
            pytest.skip(skipped.read_text())
        if failed.exists():
            pytest.fail(failed.read_text())
        if not made.exists():
            try:
                made.write_text(make(directory))
            except pytest.skip.Exception as reason:
                skipped.write_text(str(reason))
                raise
            except BaseException as error:
                failed.write_text(f"{name} failed in an earlier test: {error}")
                raise
        return made.read_text()
