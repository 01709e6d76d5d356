"""Marks for the tests that apply to only one way in, or to one side of --inspect."""

import pytest

serve_only = pytest.mark.parametrize("way", ["serve"])
mitmdump_only = pytest.mark.parametrize("way", ["mitmdump"])

# Those of tests/wire and tests/listener that differ from the rule in tests/conftest.py.
also_opened = pytest.mark.also_opened
about_relayed_tls = pytest.mark.unopened("opened TLS is not relayed")
about_plain_http = pytest.mark.unopened("it needs a client or an origin that speaks plain HTTP")
about_many_hosts = pytest.mark.unopened("a tunnel leads to one host")
about_the_dial = pytest.mark.unopened("the lookup and the dial end before TLS begins")
