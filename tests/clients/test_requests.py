import pytest
import requests

from tests.clients.routes import REFUSAL
from tests.support.origins import HELLO
from tests.support.policies import BLOCKED


@pytest.fixture
def client(in_sandbox):
    with requests.Session() as client:
        yield client


def test_fetch_and_upload_over_one_connection(client, registry):
    assert client.get(registry.url()).content == HELLO
    assert client.post(registry.url(), data=iter([b"in ", b"chunks"])).content == HELLO
    assert registry.requests[1].body == b"in chunks"
    assert registry.dialled() == 1


def test_an_unlisted_host_is_refused_by_name(client, registry, assert_refused):
    with pytest.raises(requests.RequestException, match=REFUSAL):
        client.get(registry.url(BLOCKED)).raise_for_status()
    assert_refused()
