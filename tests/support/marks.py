"""Marks for the tests that apply to only one way in."""

import pytest

serve_only = pytest.mark.parametrize("way", ["serve"])
mitmdump_only = pytest.mark.parametrize("way", ["mitmdump"])
