"""What the fixture starts."""

import json
import os
import signal

import pytest
import requests

from egressgate.testing import CannotRun
from tests.support import messages
from tests.support.messages import Reply
from tests.support.origins import HELLO
from tests.support.policies import API, BLOCKED, limited
from tests.support.stream import Stream

PINS = {API: "127.0.0.1", BLOCKED: "127.0.0.1"}  # so that nothing is looked up


def get(proxy, url):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, proxies={"http": proxy.url})


def seen(proxy):
    return [(x.host, x.decision, x.enforced) for x in proxy.decisions]


def test_two_proxies_keep_their_own_policies_and_decisions(egressgate, origin, tmp_path):
    (path := tmp_path / "environment.yaml").write_text(limited(API))
    first = egressgate(path, add_host=PINS, report_only=False)
    second = egressgate({"type": "limited"}, add_host=[f"{API}=127.0.0.1"], report_only=True)
    assert get(first, origin.url(API)).content == HELLO
    assert seen(first) == [(API, "allow", True)]
    assert get(first, origin.url(BLOCKED)).status_code == 403
    assert get(second, origin.url(API)).content == HELLO
    first.stop()
    assert seen(first) == [(API, "allow", True), (BLOCKED, "deny", True)]
    assert seen(second) == [(API, "deny", False)]


def test_the_developers_variables_do_not_leak_in(egressgate, origin, monkeypatch):
    monkeypatch.setenv("EGRESSGATE_ALLOW_HOST", BLOCKED)
    monkeypatch.setenv("NO_PROXY", "localhost")
    proxy = egressgate([API], add_host=PINS)
    for name, value in proxy.env.items():
        monkeypatch.setenv(name, value)
    assert requests.get(origin.url("localhost")).status_code == 403
    assert get(proxy, origin.url(BLOCKED)).status_code == 403


def test_a_log_of_ones_own_is_kept_and_stopping_cuts_a_tunnel(egressgate, tcp_origin, tmp_path):
    (log := tmp_path / "log.jsonl").write_text("an earlier run\n")
    proxy = egressgate(allow_host=API, add_host=PINS, log=log)
    tunnel = Stream.dial(int(proxy.url.rpartition(":")[2]))
    assert Reply(tunnel.send(messages.connect(tcp_origin.authority(API)))).status == 200
    proxy.stop()
    tunnel.close()
    assert seen(proxy) == [(API, "allow", True)]
    assert json.loads(log.read_text().splitlines()[-1])["error"] == "shutdown"


def test_a_proxy_that_died_is_reported(egressgate):
    proxy = egressgate([])
    os.kill(proxy._process.pid, signal.SIGKILL)
    proxy._process.wait()
    with pytest.raises(CannotRun, match="ended by itself, with status -9"):
        proxy.stop()


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        ([API], {"allow_hosts": API}, "no option `allow_hosts`. Did you mean `allow_host`"),
        ([API], {"config": "a.yaml"}, "not both"),
        ([API], {"log": "-"}, "must be a file"),
        ([API], {"log": "missing/log.jsonl"}, "Cannot open the log"),
        ([API], {"idle_timeout": 0}, "write a number of seconds above 0"),
    ],
)
def test_why_it_cannot_start(egressgate, policy, options, message):
    with pytest.raises(CannotRun, match=message):
        egressgate(policy, **options)
