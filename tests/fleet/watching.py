"""Looking at a running `serve` from outside: its workers, and its admin port."""

import re
from contextlib import suppress
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.fleet.site import ask, login
from tests.support.messages import Reply, request
from tests.support.resolver import fresh_name
from tests.support.stream import Stream

ADMIN = "127.0.0.1:0"


def admin_port(proxy):
    return int(re.search(r"are at http://127\.0\.0\.1:(\d+)/metrics", proxy.process.output)[1])


def admin(proxy, path, method="GET"):
    stream = Stream.dial(admin_port(proxy))
    with stream.sock:
        reply = Reply(stream.send(request(path, {"Host": "localhost"}, method)))
        assert reply.body is not None
        return reply


class Metrics:
    """One scrape, as Prometheus's own parser reads it."""

    def __init__(self, proxy):
        self.text = admin(proxy, "/metrics").text
        self.samples = [x for y in text_string_to_metric_families(self.text) for x in y.samples]

    def __call__(self, name, **labels):
        samples = (x for x in self.samples if x.name == f"egressgate_{name}")
        return sum(x.value for x in samples if labels.items() <= x.labels.items())

    def fallen_since(self, earlier):
        totals = (x for x in earlier.samples if x.name.endswith(("_total", "_bucket", "_sum")))
        return [x for x in totals if self(x.name.partition("_")[2], **x.labels) < x.value]


def workers(proxy):
    """Their process ids."""
    if not Path("/proc/self/stat").exists():
        pytest.skip("this system has no /proc to find workers in")
    pids = (int(x.name) for x in Path("/proc").glob("[0-9]*"))
    return {pid for pid in pids if living_parent(pid) == proxy.pid}


def living_parent(pid):
    """None if the process has ended."""
    with suppress(OSError):
        state, parent, *_ = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return None if state == "Z" else int(parent)


def to_each_worker(proxy, count=2):
    """A connection to each. Workers are told apart by the ids of their records."""
    found = {}
    for _ in range(64):
        stream, host = proxy.dial(), fresh_name("example.net")
        ask(stream, f"http://{host}/", login(sandbox="scout"))
        worker = proxy.log.wait_for("decision", host=host)["id"].partition("-")[0]
        if found.setdefault(worker, stream) is not stream:
            stream.close()
        if len(found) == count:
            return list(found.values())
    raise AssertionError(f"only {len(found)} of {count} workers took a connection")
