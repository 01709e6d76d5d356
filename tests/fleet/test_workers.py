"""Several processes on one port behave as one proxy."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.fleet.site import ask, login, own_page, status
from tests.fleet.watching import ADMIN, Metrics, admin, living_parent, to_each_worker, workers
from tests.listener.tools import planted
from tests.support.marks import serve_only
from tests.support.messages import Reply, request, response
from tests.support.policies import API, BLOCKED, OTHER
from tests.support.waiting import wait_until

pytestmark = serve_only


@pytest.fixture(scope="module")
def shared_proxy(start_proxy, shared_site):
    with ExitStack() as stack:
        proxy = start_proxy(stack, "serve", None, workers=2, admin=ADMIN, **shared_site.options)
        yield lambda *_: proxy


def flood(streams, count):
    """Each worker gets this many requests to refuse, all at once. Returns the statuses."""

    def pipeline(stream):
        stream.send(request(f"http://{BLOCKED}/", login()) * count)
        return [(x.status, x.body)[0] for x in (Reply(stream) for _ in range(count))]

    with ThreadPoolExecutor() as pool:
        return [x for statuses in pool.map(pipeline, streams) for x in statuses]


def wait_for_each(streams, expected, url, headers):
    wait_until(lambda: {ask(x, url, headers).status for x in streams} == {expected}, "each worker")


def test_all_write_one_log_and_metrics_are_their_sum(proxy):
    streams = to_each_worker(proxy)
    before = Metrics(proxy)
    assert set(flood(streams, 100)) == {403}
    assert len(proxy.log.decisions(host=BLOCKED)) == 200
    labels = {"environment": "api", "decision": "deny", "reason": "host_not_allowed"}
    assert Metrics(proxy)("decisions_total", **labels) == before("decisions_total", **labels) + 200
    wait_until(lambda: Metrics(proxy)("open_connections") == 2, "the spare connections to close")


def test_a_change_is_read_and_logged_once_and_enforced_by_all(proxy, shared_site, origin):
    streams, said = to_each_worker(proxy), proxy.process.output
    shared_site.write("added", API)
    wait_for_each(streams, 200, origin.url(API), login("added"))
    assert [x["environment"] for x in proxy.log.records("policy")] == ["added"]
    wait_until(lambda: proxy.process.output != said, "the message")
    assert proxy.process.output.removeprefix(said).count("Reloaded") == 1


def test_the_own_page_has_the_refusals_of_every_worker(proxy):
    streams, headers = to_each_worker(proxy), login(sandbox="curious")
    for stream, host in zip(streams, [BLOCKED, OTHER], strict=True):
        ask(stream, f"http://{host}/", headers)
    for stream in streams:
        assert {x["host"] for x in own_page(stream, headers)["refusals"]} == {BLOCKED, OTHER}


@pytest.mark.parametrize("count", [1, 2])
def test_a_second_proxy_cannot_share_the_port(proxy, launch, count):
    second = launch(listen=f"127.0.0.1:{proxy.port}", workers=count, must_start=False)
    assert second.process.wait() == 2
    assert "Address already in use" in second.process.output
    assert second.log.records() == []


def test_all_follow_a_rotation_and_a_hang_up_for_all_ends_none(launch, site):
    proxy = launch(None, workers=2, **site.options)
    streams, pids = to_each_worker(proxy), workers(proxy)
    old = proxy.log_path.rename(proxy.log_path.with_name("decisions.1.jsonl"))
    for pid in (*pids, proxy.pid):
        os.kill(pid, signal.SIGHUP)

    def is_old_file_left_alone():
        size = old.stat().st_size
        assert set(flood(streams, 1)) == {403}
        return old.stat().st_size == size

    wait_until(is_old_file_left_alone, "the workers to follow")
    lines = proxy.log_path.read_text().splitlines()
    assert ['"event":"policy"' in x for x in lines[:3]] == [True, True, False]
    assert workers(proxy) == pids


def test_a_pipe_gets_whole_lines_and_a_stalled_one_refuses_but_hangs_nobody(launch, site):
    proxy = launch(None, workers=2, admin=ADMIN, log=None, **site.options)
    streams = to_each_worker(proxy)
    site.write("large", *(f"n{number}.example.com" for number in range(5000)))
    wait_until(lambda: flood(streams, 10) and b"n4999" in proxy.log.read(), "a long record")

    proxy.process.stdout.stall()
    wait_until(lambda: set(flood(streams, 50)) == {503}, "the pipe to fill")
    assert [admin(proxy, x).status for x in ("/healthz", "/readyz")] == [200, 503]

    proxy.process.stdout.resume()
    wait_until(lambda: admin(proxy, "/readyz").status == 200, "the log to work")
    total = Metrics(proxy)("decisions_total")
    wait_until(lambda: len(proxy.log.decisions()) == total, "every record")
    proxy.log.skip_to_end()  # each line has parsed; checking them all against the schema is slow


def test_a_killed_or_hung_worker_is_replaced_while_files_are_broken(launch, site, origin, tmp_path):
    code = "from egressgate.fleet import supervisor as s\ns._PING_SECONDS, s._OBEY_SECONDS = 0.1, 5"
    (logs := tmp_path / "logs").mkdir()
    log = logs / "decisions.jsonl"
    options = {"env": planted(tmp_path, code), "log": log, "admin": ADMIN}
    proxy = launch(None, workers=2, **options, **site.options)
    os.link(log, proxy.log_path)
    site.write("added", API)
    wait_for_each(to_each_worker(proxy), 200, origin.url(API), login("added"))
    (site.folder / "added.yaml").write_text("[")
    site.key.unlink()
    log.unlink()
    logs.rmdir()
    proxy.wait_for_message("Not reloaded")
    proxy.log.wait_for_closes()
    before, (killed, hung) = Metrics(proxy), workers(proxy)

    os.kill(killed, signal.SIGKILL)
    proxy.wait_for_message("A worker got signal 9")
    assert admin(proxy, "/readyz").status == 200
    assert {status(proxy, origin.url(API), login("added")) for _ in range(16)} == {200}
    proxy.log.wait_for_closes()

    os.kill(hung, signal.SIGSTOP)
    wait_until(lambda: living_parent(hung) is None, "the hung worker to be ended", 60)
    wait_for_each(to_each_worker(proxy), 200, origin.url(API), login("added"))
    after = Metrics(proxy)
    assert after("decisions_total") > before("decisions_total") > 0
    assert (after("worker_restarts_total"), after.fallen_since(before)) == (2, [])


@pytest.mark.parametrize("how", ["SIGTERM", "SIGTERM to all", "SIGKILL"])
def test_however_the_supervisor_ends_the_workers_drain_and_go(launch, site, origin, how):
    proxy = launch(None, workers=2, admin=ADMIN, **site.options)
    pids = workers(proxy)
    origin.app = lambda _: response(headers={"Content-Length": 4})
    downloads = [Reply(x.send(request(origin.url(), login()))) for x in to_each_worker(proxy)]

    for pid in (proxy.pid, *(pids if how.endswith("all") else ())):
        os.kill(pid, getattr(signal, how.split()[0]))
    wait_until(proxy.refuses_connections, "the port to close")
    if how != "SIGKILL":
        assert [admin(proxy, x).status for x in ("/healthz", "/readyz")] == [200, 503]
    for connection in origin.connections:
        connection.send(b"rest")
    assert [x.body for x in downloads] == [b"rest", b"rest"]

    wait_until(lambda: not any(map(living_parent, pids)), "the workers to end")
    assert proxy.process.wait() == (-9 if how == "SIGKILL" else 0)
    assert len(proxy.log.records("close", status=200, error=None)) == 2
    assert "takes its place" not in proxy.process.output
