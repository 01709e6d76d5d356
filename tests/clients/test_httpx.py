import httpx
import pytest

from tests.clients.routes import REFUSAL, opened_only
from tests.support.origins import HELLO
from tests.support.policies import BLOCKED

pytestmark = opened_only


@pytest.fixture
def client(in_sandbox):
    with httpx.Client(http2=True, timeout=60) as client:
        yield client


def test_fetch_and_upload_over_one_connection(client, registry):
    assert client.get(registry.url()).content == HELLO
    assert client.post(registry.url(), content=iter([b"in ", b"chunks"])).content == HELLO
    assert registry.requests[1].body == b"in chunks"
    assert registry.dialled() == 1


def test_a_refusal_is_an_ordinary_reply(client, registry, assert_refused):
    reply = client.get(registry.url(BLOCKED))
    assert (reply.status_code, reply.reason_phrase) == (403, REFUSAL)
    assert reply.headers["X-Deny-Reason"] == "host_not_allowed"
    assert_refused()
