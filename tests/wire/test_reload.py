"""The environment file changes under a running proxy."""

import signal
import time

import pytest

from tests.support import messages
from tests.support.decision_log import has
from tests.support.marks import also_opened, serve_only
from tests.support.messages import response
from tests.support.policies import API, BLOCKED, OTHER, limited
from tests.support.proxy import echoes
from tests.support.waiting import wait_until


def replace(path, text):
    draft = path.with_name("draft")
    draft.write_text(text)
    draft.replace(path)


def wait_for_hosts(proxy, *hosts):
    """Wait until the log says that these hosts are in force, and return that record."""

    def in_force():
        record = proxy.log.records("policy")[-1]
        return record if record["networking"]["allowed_hosts"] == list(hosts) else None

    return wait_until(in_force, f"the policy to become {hosts}")


def assert_allows_only(proxy, origin, allowed):
    policy = wait_for_hosts(proxy, allowed)
    for host in (API, OTHER):
        assert proxy.get(origin.url(host)).status == (200 if host == allowed else 403)
        has(proxy.log.decisions()[-1], host=host, policy=policy["policy"])


def test_a_file_replaced_by_rename_or_rewritten_in_place_is_loaded(launch, origin):
    proxy = launch(limited(API))
    replace(proxy.config, limited(OTHER))
    assert_allows_only(proxy, origin, OTHER)
    proxy.config.write_text(limited(API))
    assert_allows_only(proxy, origin, API)
    first, second, third = (record["policy"] for record in proxy.log.records("policy"))
    assert first == third != second


def test_a_config_map_swapped_twice_is_loaded_both_times(launch, origin, tmp_path):
    def publish(version, host):
        (tmp_path / version).mkdir()
        (tmp_path / version / "environment.yaml").write_text(limited(host))
        (tmp_path / "..data_tmp").symlink_to(version)
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")

    publish("..1", API)
    (tmp_path / "environment.yaml").symlink_to("..data/environment.yaml")
    proxy = launch(None, config=tmp_path / "environment.yaml")
    for version, host in [("..2", OTHER), ("..3", API)]:
        publish(version, host)
        assert_allows_only(proxy, origin, host)


@serve_only
def test_sighup_reloads(launch, origin):
    proxy = launch(limited(API))
    replace(proxy.config, limited(OTHER))
    proxy.process.signal(signal.SIGHUP)
    assert_allows_only(proxy, origin, OTHER)


def test_a_bad_file_is_reported_while_the_last_good_rules_and_a_download_go_on(launch, origin):
    proxy = launch(limited(API))
    origin.app = lambda _: response(b"first half, ", {"Content-Length": 23})
    download = proxy.get(origin.url())

    def complaints():
        return proxy.process.output.count(proxy.config.name)

    for text in ("networking: {type: limited\n", "", "name: no-networking\n", None):
        before = complaints()
        proxy.config.unlink() if text is None else replace(proxy.config, text)
        wait_until(lambda before=before: complaints() > before, f"a complaint about {text!r}")
        assert proxy.connect(origin.authority(API)).status == 200
        assert proxy.connect(origin.authority(BLOCKED)).status == 403

    origin.connections[0].send(b"second half")
    assert download.body == b"first half, second half"
    assert len(proxy.log.records("policy")) == 1
    replace(proxy.config, limited(OTHER))
    assert_allows_only(proxy, origin, OTHER)


def test_a_file_written_in_pieces_is_not_loaded_half_way(launch):
    proxy = launch(limited(API))
    pieces = ["networking:\n  type: limited\n  allowed_hosts:\n  - other.example", ".c", "o"]
    pauses = []
    with proxy.config.open("wb", buffering=0) as file:
        for piece in pieces:
            started = time.monotonic()
            file.write(piece.encode())
            time.sleep(0.3)  # the input under test: each state lasts for less than 500 ms
            pauses.append(time.monotonic() - started)
        file.write(b"m\n")
    if max(pauses) > 0.45:
        pytest.skip("the machine is too busy to write the pieces in time")
    wait_for_hosts(proxy, OTHER)
    assert len(proxy.log.records("policy")) == 2


@also_opened
def test_removing_a_host_cuts_its_connections_and_no_others(launch, origin, tcp_origin):
    proxy = launch(limited(API, OTHER))
    origin.app = lambda _: response(headers={"Content-Length": 4})
    kept, removed = (proxy.echo_tunnel(tcp_origin, host) for host in (API, OTHER))
    kept_download, removed_download = (proxy.get(origin.url(host)) for host in (API, OTHER))
    unused = proxy.tunnel(tcp_origin.authority(OTHER))

    replace(proxy.config, limited(API))
    for stream in (removed, unused, removed_download.stream):
        assert stream.read_until_cut() == b""
    assert echoes(kept)
    origin.connections[0].send(b"rest")
    assert kept_download.body == b"rest"


def test_a_host_removed_during_its_lookup_is_not_reached(launch, origin):
    proxy = launch(limited(API, OTHER))
    proxy.dns.hold(OTHER)
    client = proxy.dial().send(messages.request(origin.url(OTHER)))
    wait_until(lambda: OTHER in proxy.dns.asked(), "the lookup to start")
    replace(proxy.config, limited(API))
    wait_for_hosts(proxy, API)
    proxy.dns.release(OTHER)
    assert not client.read_some().startswith(b"HTTP/1.1 200")
    assert origin.requests == []
