"""Who is served. These addresses are only classified, never used."""

from ipaddress import ip_network

import pytest

from egressgate.gate.clients import Client
from egressgate.settings import Settings

NAMED = (ip_network("10.1.0.0/16"),)


@pytest.mark.parametrize(
    ("peer", "allowed", "is_welcome", "is_trusted"),
    [
        ("127.0.0.1", (), True, True),
        ("::1", (), True, True),
        ("::ffff:127.0.0.1", (), True, True),
        ("172.17.0.2", (), True, False),
        ("fe80::1%eth0", (), True, False),
        ("203.0.113.7", (), False, False),
        ("::ffff:203.0.113.7", (), False, False),
        ("10.1.2.3", NAMED, True, True),
        ("10.2.0.1", NAMED, False, False),
        ("127.0.0.1", NAMED, False, False),
    ],
)
def test_an_open_policy_serves_only_loopback_or_named_clients(
    peer, allowed, is_welcome, is_trusted
):
    client = Client(peer, Settings(allow_client=allowed))
    assert (client.is_welcome, client.is_trusted) == (is_welcome, is_trusted)
