"""Which of a client's idle connections keep their origins."""

import pytest

from egressgate.listener.origins import MAX_NEWEST
from tests.support.marks import serve_only
from tests.support.messages import Reply, request
from tests.support.origins import HELLO, require_address

pytestmark = serve_only


@pytest.fixture
def ask(origin):
    def ask(client):
        assert Reply(client.send(request(origin.url()))).body == HELLO
        return client

    return ask


def test_the_oldest_lose_their_origins_once_and_go_on_working(proxy, origin, ask):
    clients = [ask(proxy.dial()) for _ in range(MAX_NEWEST + 3)]
    for client in clients[3:]:
        ask(client)
    assert origin.dialled() == len(clients)
    for client in clients * 3:
        ask(client)
    assert origin.dialled() == len(clients) + 3


def test_a_request_under_way_keeps_its_origin(proxy, origin, ask):
    whole = request(origin.url(), method="POST", body=b"two halves")
    oldest = proxy.dial().send(whole[:-6])
    for _ in range(MAX_NEWEST + 1):
        ask(proxy.dial())
    assert Reply(oldest.send(whole[-6:])).body == HELLO


def test_closed_connections_push_none_out(proxy, origin, ask):
    oldest = ask(proxy.dial())
    for _ in range(MAX_NEWEST + 1):
        ask(proxy.dial()).close()
    ask(oldest)
    assert origin.dialled() == MAX_NEWEST + 2


def test_one_client_pushes_out_none_of_anothers(proxy, origin, ask):
    require_address("127.0.0.2")
    other = ask(proxy.dial("127.0.0.2"))
    for _ in range(MAX_NEWEST + 1):
        ask(proxy.dial())
    ask(other)
    assert origin.dialled() == MAX_NEWEST + 2
