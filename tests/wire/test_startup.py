"""A slip in the set-up never opens the network: the proxy exits without listening."""

import pytest

from tests.support.marks import serve_only
from tests.support.policies import API, limited


def assert_did_not_start(proxy, saying):
    status = proxy.process.wait()
    assert status == 2 if proxy.way == "serve" else status != 0
    assert saying in proxy.process.output
    assert proxy.port is None, "the proxy listened before it exited"


@pytest.mark.parametrize(
    ("policy", "advice"),
    [
        pytest.param(None, "config", id="no policy"),
        pytest.param("name: test\nconfig: {type: cloud}\n", "networking", id="no networking"),
        pytest.param("name: test\nconfig: {type: self_hosted}\n", "networking", id="self_hosted"),
        pytest.param("networking: {type: limited\n", "environment.yaml:", id="broken"),
        pytest.param(limited(f"{API}:443"), "contains a port", id="invalid"),
    ],
)
def test_without_a_good_policy(launch, policy, advice):
    proxy = launch(policy, must_start=False)
    assert_did_not_start(proxy, saying=advice)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("config", "missing.yaml"),
        ("blocklist", "missing.txt"),
        ("log", "missing/decisions.jsonl"),
        ("allow_address", "everything"),
    ],
)
def test_with_a_bad_option(launch, option, value):
    proxy = launch(must_start=False, **{option: value})
    assert_did_not_start(proxy, saying=value)


@serve_only
def test_a_proxy_that_cannot_listen_logs_no_policy(launch, origin):
    proxy = launch(log=None, listen=f"127.0.0.1:{origin.port}", must_start=False)
    assert_did_not_start(proxy, saying="Cannot listen")
    assert proxy.process.stdout.read() == b""


@serve_only
def test_an_open_policy_beyond_loopback_needs_named_clients(launch):
    proxy = launch(listen="0.0.0.0:0", report_only=True, must_start=False)
    assert_did_not_start(proxy, saying="--allow-client")


def test_with_a_misspelt_variable(launch):
    proxy = launch(env={"EGRESSGATE_BLOCK_LIST": "blocklist.txt"}, must_start=False)
    assert_did_not_start(proxy, saying="Did you mean EGRESSGATE_BLOCKLIST?")
