from pathlib import Path

import pytest

from tests.clients.routes import REFUSAL, opened_only
from tests.support.origins import HELLO
from tests.support.policies import API, BLOCKED

FETCH = Path(__file__).with_name("fetch.mjs")

each_client = pytest.mark.parametrize("client", ["fetch", "http"])


@each_client
def test_fetch(run, proxy, registry, client):
    assert f"200 {HELLO.decode()}" in run("node", FETCH, client, registry.url())
    assert proxy.log.decisions(host=API, decision="allow")


@opened_only
@each_client
def test_an_unlisted_host_is_refused_by_name(run, registry, assert_refused, client):
    assert f"403 {REFUSAL}" in run("node", FETCH, client, registry.url(BLOCKED))
    assert_refused()
