import json

import pytest

import egressgate
from tests.support import events
from tests.support.decision_log import DecisionLog
from tests.support.policies import API, OTHER
from tests.support.resolver import StubResolver


@pytest.fixture
def dns():
    resolver = StubResolver()
    yield resolver
    resolver.close()


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "decisions.jsonl").touch()
    log = DecisionLog(path.read_bytes)
    log.path = path
    return log


@pytest.fixture
def policy(tmp_path):
    def policy(hosts=(API, OTHER, "*.cdn.example.com"), **options):
        path = tmp_path / "environment.json"
        block = {"type": "limited", "allowed_hosts": hosts, "allow_package_managers": True}
        path.write_text(json.dumps(block if hosts else {"type": "unrestricted"}))
        return egressgate.load(path, **{"allow_address": "127.0.0.1/32"} | options)

    return policy


@pytest.fixture
def session(policy, dns, log):
    """`session(*urls)` has been shown them, and asks only the stub resolver."""

    def session(*urls, rules=None, agent=None, **options):
        options = {"resolver": dns.address, "log": log.path} | options
        web = egressgate.WebSession(rules or policy(), agent, **options)
        web.feed(*events.said(" ".join(urls)))
        return web

    return session
