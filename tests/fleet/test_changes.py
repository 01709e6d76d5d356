"""A fleet's files change under a running proxy."""

from tests.fleet.site import KEY, NEW_KEY, ask, connect, login, named, own_page, status
from tests.fleet.watching import ADMIN, Metrics
from tests.listener.tools import descriptor_limit, planted
from tests.support.marks import serve_only
from tests.support.policies import API, OTHER
from tests.support.proxy import echoes
from tests.support.tls import client_hello
from tests.support.waiting import wait_until


def wait_for_status(proxy, expected, url, headers):
    wait_until(lambda: status(proxy, url, headers) == expected, f"a {expected} for {url}")


def echo_tunnel(proxy, origin, host, headers):
    tunnel = connect(proxy, origin.authority(host), headers).stream
    assert echoes(tunnel, client_hello(host))
    return tunnel


def test_environments_come_and_go_while_another_file_is_broken(launch, site, origin, tcp_origin):
    proxy = launch(None, **site.options)
    staying = echo_tunnel(proxy, tcp_origin, API, login("api"))
    going = echo_tunnel(proxy, tcp_origin, OTHER, login("other"))

    (site.folder / "api.yaml").write_text("name: api\nconfig: [")
    (site.folder / "other.yaml").unlink()
    site.write("new", OTHER)
    wait_for_status(proxy, 200, origin.url(OTHER), login("new"))
    assert going.read_until_cut() == b""
    assert proxy.log.close_of(sandbox="job-1", environment="other")["error"] == "policy_changed"
    assert status(proxy, origin.url(OTHER), login("other")) == 407
    assert echoes(staying)
    assert status(proxy, origin.url(API), login("api")) == 200
    proxy.wait_for_message("1 removed")
    assert proxy.process.output.count("api.yaml:") == 1
    assert [x["environment"] for x in proxy.log.records("policy")] == ["api", "other", "new"]


@serve_only
def test_a_file_that_is_being_written_holds_up_no_other(launch, site, origin):
    proxy = launch(None, **site.options)
    with (site.folder / "api.yaml").open("wb", buffering=0) as file:
        file.write(named("api", OTHER).encode())
        site.write("new", OTHER)

        def write_on():
            file.write(b"\n")
            return status(proxy, origin.url(OTHER), login("new")) == 200

        wait_until(write_on, "the new environment")
        assert status(proxy, origin.url(OTHER), login("api")) == 403
    wait_for_status(proxy, 200, origin.url(OTHER), login("api"))


@serve_only
def test_a_file_that_could_not_be_opened_is_tried_again(launch, site, origin, tmp_path):
    switch = tmp_path / "out-of-descriptors"
    code = f"""\
import os, pathlib
working = pathlib.Path.open
def open(path, *args, **kwargs):
    if path.name == "new.yaml" and os.path.exists({str(switch)!r}):
        raise OSError(24, os.strerror(24))
    return working(path, *args, **kwargs)
pathlib.Path.open = open
"""
    proxy = launch(None, env=planted(tmp_path, code), admin=ADMIN, **site.options)
    switch.touch()
    site.write("new", API)
    proxy.wait_for_message("Too many open files")
    metrics = Metrics(proxy)
    assert (metrics("rules_stale"), metrics("reload_failures_total")) == (1, 1)

    switch.unlink()
    wait_for_status(proxy, 200, origin.url(API), login("new"))
    metrics = Metrics(proxy)
    assert (metrics("rules_stale"), metrics("reload_failures_total")) == (0, 1)


@serve_only
def test_a_config_map_of_a_thousand_environments_is_swapped(launch, site, origin, tmp_path):
    mount = tmp_path / "mount"

    def publish(version, hosts):
        """In the order that the kubelet does it."""
        (mount / version).mkdir(parents=True)
        for name, host in hosts.items():
            (mount / version / f"{name}.yaml").write_text(named(name, host))
        (mount / "..data_tmp").symlink_to(version)
        (mount / "..data_tmp").rename(mount / "..data")
        for link in (mount / f"{name}.yaml" for name in hosts):
            if not link.is_symlink():
                link.symlink_to(f"..data/{link.name}")
        for link in mount.glob("e*"):
            if link.stem not in hosts:
                link.unlink()

    hosts = {f"e{number}": f"e{number}.example.com" for number in range(1000)}
    publish("..1", hosts)
    proxy = launch(None, config=mount, token_key=site.key)
    assert len(proxy.log.records("policy")) == 1000
    proxy.start_afresh()
    stream = proxy.dial()
    for name, host in hosts.items():
        assert own_page(stream, login(name))["networking"]["allowed_hosts"] == [host]

    del hosts["e0"]
    publish("..2", hosts | {"e1": API, "e1000": API})
    wait_for_status(proxy, 200, origin.url(API), login("e1000"))
    wait_for_status(proxy, 200, origin.url(API), login("e1"))
    wait_for_status(proxy, 407, origin.url(API), login("e0"))
    assert status(proxy, origin.url(hosts["e999"]), login("e999")) == 200
    assert sorted(x["environment"] for x in proxy.log.records("policy")) == ["e1", "e1000"]


def test_keys_rotate_without_a_refusal_and_a_removed_one_is_revoked(
    launch, site, origin, tcp_origin
):
    proxy = launch(None, **site.options)
    old, new, stream = login(key=KEY), login(key=NEW_KEY), proxy.dial()
    old_tunnel = echo_tunnel(proxy, tcp_origin, API, old)

    def is_served(headers):
        assert ask(stream, origin.url(), old).status == 200
        return status(proxy, origin.url(), headers) == 200

    site.key.write_text(f"{NEW_KEY}\n{KEY}\n")
    wait_until(lambda: is_served(new), "the new key")
    new_tunnel = echo_tunnel(proxy, tcp_origin, API, new)

    site.key.write_text("half-a-key")
    proxy.wait_for_message("token.key:1: error")
    assert is_served(new)
    assert echoes(old_tunnel)

    site.key.write_text(NEW_KEY)
    assert old_tunnel.read_until_cut() == b""
    assert ask(stream, origin.url(), old).status == 407
    assert echoes(new_tunnel)
    assert "half-a-key" not in proxy.process.output
    assert len(proxy.log.records("policy")) == 2


def test_a_sandbox_at_its_limit_keeps_its_connections_and_its_neighbour_is_served(
    launch, site, origin, tmp_path
):
    limit = 40
    proxy = launch(None, env=planted(tmp_path, descriptor_limit(96, 96)), **site.options)
    greedy, streams = login(sandbox="greedy"), []
    for _ in range(limit):
        streams.append(proxy.dial())
        own_page(streams[-1], greedy)

    assert proxy.get(origin.url(), greedy).refusal == (503, "overloaded")
    assert proxy.log.wait_for("decision", reason="overloaded")["sandbox"] == "greedy"
    assert ask(streams[0], origin.url(), greedy).status == 200
    assert status(proxy, origin.url(), login(sandbox="modest")) == 200
    streams.pop().close()
    wait_for_status(proxy, 200, origin.url(), greedy)
