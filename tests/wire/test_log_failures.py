"""What cannot be logged does not happen, and service resumes when the log does."""

import resource

import pytest

from tests.support.marks import serve_only
from tests.support.policies import API, BLOCKED
from tests.support.resolver import fresh_name
from tests.support.waiting import wait_until


def assert_out_of_service(proxy, origin):
    proxy.dns.forget_queries()
    dialled = origin.dialled()
    for _ in range(3):
        assert proxy.get(origin.url(fresh_name())).status == 503
        assert proxy.connect(origin.authority(fresh_name())).status == 503
    assert proxy.lookups() == set()
    assert origin.dialled() == dialled


def wait_for_service(proxy, origin):
    name = fresh_name()
    wait_until(lambda: proxy.get(origin.url(name)).status == 200, "service to resume")
    proxy.log.close_of(host=name, decision="allow")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs prlimit to fill the disk")
@pytest.mark.parametrize("room", [0, 40], ids=["between lines", "within a line"])
def test_a_full_disk(launch, origin, tcp_origin, room):
    proxy = launch()
    tunnel = proxy.echo_tunnel(tcp_origin)
    limits = resource.prlimit(proxy.pid, resource.RLIMIT_FSIZE)
    full = proxy.log_path.stat().st_size + room
    resource.prlimit(proxy.pid, resource.RLIMIT_FSIZE, (full, limits[1]))

    assert proxy.get(origin.url(API)).status == 503
    assert origin.dialled() == 0
    tunnel.close()  # its close record has to wait for room
    tcp_origin.everything_received()
    assert_out_of_service(proxy, origin)

    resource.prlimit(proxy.pid, resource.RLIMIT_FSIZE, limits)
    wait_for_service(proxy, origin)


@serve_only
def test_a_stalled_reader_of_stdout(launch, origin):
    proxy = launch(log=None)
    proxy.process.stdout.stall()
    for _ in range(10_000):
        reply = proxy.get(origin.url(BLOCKED))
        reply.stream.close()
        if reply.status != 403:
            break
    assert_out_of_service(proxy, origin)

    proxy.process.stdout.resume()
    wait_for_service(proxy, origin)
