import pytest
import requests

from tests.support.origins import HELLO
from tests.support.policies import BLOCKED


@pytest.fixture
def client(proxy, ca):
    with requests.Session() as client:
        client.trust_env = False
        client.proxies = {"http": proxy.url, "https": proxy.url}
        client.verify = str(ca.path)
        yield client


def test_fetch_and_upload_over_one_connection(client, registry):
    assert client.get(registry.url()).content == HELLO
    assert client.post(registry.url(), data=iter([b"in ", b"chunks"])).content == HELLO
    assert registry.requests[1].body == b"in chunks"
    assert registry.dialled() == 1


def test_an_unlisted_host_is_refused_by_name(client, registry, assert_refused):
    with pytest.raises(requests.RequestException, match=f"Host not in allowlist: {BLOCKED}"):
        client.get(registry.url(BLOCKED)).raise_for_status()
    assert_refused()
