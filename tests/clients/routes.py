"""The routes that a client's traffic can take: relayed by either way in, or opened by `serve`."""

import pytest

from tests.support.policies import BLOCKED

OPENED = "inspect"
ROUTES = ["serve", "mitmdump", OPENED]
REFUSAL = f"Host not in allowlist: {BLOCKED}"

opened_only = pytest.mark.parametrize("route", [OPENED])
