"""Marks for the tests that apply to only one way in."""

import pytest

serve_only = pytest.mark.parametrize("way", ["serve"])
mitmdump_only = pytest.mark.parametrize("way", ["mitmdump"])

needs_listener = pytest.mark.xfail(
    reason="a limit of mitmproxy's HTTP/1 engine, which serve still uses", strict=False
)
