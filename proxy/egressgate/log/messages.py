"""A running proxy's messages to its operator."""

import logging
import os
import select
import sys


class _Messages(logging.Handler):
    """Writes to stderr, but never lets a reader that has stalled hold up the proxy."""

    def emit(self, record: logging.LogRecord) -> None:
        data = f"{self.format(record)}\n".encode(errors="backslashreplace")
        try:
            while data and select.select((), (sys.stderr,), (), 0.05)[1]:
                data = data[os.write(sys.stderr.fileno(), data[: select.PIPE_BUF]) :]
        except OSError:
            pass  # there is nowhere left to complain


def show_messages() -> None:
    """Send our own messages, and anyone's errors, to stderr."""
    logging.basicConfig(level=logging.ERROR, format="%(message)s", handlers=[_Messages()])
    logging.getLogger("egressgate").setLevel(logging.INFO)
