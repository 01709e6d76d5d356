"""The two ways in which a run ends early, and their exit statuses."""

import sys
from collections.abc import Callable


class WrongAnswer(Exception):
    """A proxy did the work wrongly, so its figures would mean nothing."""


class CannotRun(Exception):
    """The machine lacks something. The message says what."""


def exit_status(main: Callable[[], None]) -> int:
    try:
        main()
    except (WrongAnswer, CannotRun) as error:
        print(f"FAILED: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        return 1 if isinstance(error, WrongAnswer) else 2
    return 0
