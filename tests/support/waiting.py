"""Wait for something to happen, rather than for time to pass."""

import time

PATIENCE = 20
"""Seconds before a wait fails. Generous, because only a failing test spends them."""


def wait_until(condition, what, timeout=PATIENCE):
    """Poll `condition` and return its first true value. `what` completes "waiting for ..."."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up after {timeout} s of waiting for {what}")
        time.sleep(0.02)
    return value
