"""The `egressgate` fixture.

pytest loads this module in every run wherever egressgate is installed, so it imports nothing
more of ours until a test asks for the fixture.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from egressgate.testing import PolicySource, Proxy


@pytest.fixture
def egressgate() -> Iterator[Callable[..., "Proxy"]]:  # noqa: UP037 (pytest may evaluate it)
    """`egressgate(policy, **options)` starts the proxy on a free port until the test ends.

    The policy is a file's path, an environment or its `networking` block as a dict, or a list of
    hosts. The options are those of `egressgate serve`. The result has `url`, `env` and `decisions`.
    """
    from egressgate.testing import CannotRun, Proxy

    with ExitStack() as stack:

        def start(policy: PolicySource = None, **options: object) -> Proxy:
            __tracebackhide__ = True
            try:
                return stack.enter_context(Proxy(policy, **options))
            except CannotRun as error:
                raise error.with_traceback(None) from None  # the fault is in the test's own line

        yield start
