"""Which addresses are dialled. Only 127.0.0.1 is permitted, so 127.0.0.2 plays the private one."""

import pytest

from tests.support import messages
from tests.support.decision_log import has
from tests.support.marks import about_the_dial
from tests.support.messages import Reply
from tests.support.origins import HELLO, HttpOrigin, black_hole
from tests.support.policies import API, OTHER, UNRESTRICTED, limited
from tests.support.ports import reserved_port
from tests.support.resolver import fresh_name
from tests.support.waiting import wait_until

PRIVATE = "127.0.0.2"
REFUSED = 403, "private_dest_ip"


@pytest.fixture
def private(origin):
    """A server at the private address, on the same port as `origin`."""
    with HttpOrigin(address=PRIVATE, port=origin.port) as private:
        yield private


@pytest.mark.parametrize("address", [PRIVATE, f"::ffff:{PRIVATE}"])
def test_a_listed_name_at_a_private_address_is_refused(proxy, private, address):
    name = fresh_name()
    proxy.dns.answer(name, address)
    for reply in (proxy.get(private.url(name)), proxy.connect(private.authority(name))):
        assert reply.refusal == REFUSED
        assert "--allow-address" in reply.text
        assert PRIVATE.encode() not in reply.stream.received
    assert len(proxy.log.decisions(decision="deny", reason="private_dest_ip", host=name)) == 2
    assert private.dialled() == 0


def test_the_log_has_the_address_that_the_sandbox_is_not_told(proxy, private):
    name = fresh_name()
    proxy.dns.answer(name, PRIVATE)
    assert proxy.get(private.url(name)).refusal == REFUSED
    has(proxy.log.wait_for("decision", host=name), address=PRIVATE)


def test_a_listed_name_at_ipv6_loopback_is_refused(proxy):
    name = fresh_name()
    proxy.dns.answer(name, "::1")
    with HttpOrigin(address="::1") as origin:
        assert proxy.get(origin.url(name)).refusal == REFUSED
        assert origin.dialled() == 0


def test_only_the_permitted_addresses_of_a_name_are_dialled(proxy, origin, private):
    name = fresh_name()
    proxy.dns.answer(name, PRIVATE, "127.0.0.1")
    assert proxy.get(origin.url(name)).body == HELLO
    assert (origin.dialled(), private.dialled()) == (1, 0)


def test_a_name_that_turns_private_is_refused_from_then_on(proxy, origin, private):
    name = fresh_name()
    proxy.dns.answer(name, "127.0.0.1", ttl=0)
    assert proxy.get(origin.url(name)).status == 200
    proxy.dns.answer(name, PRIVATE, ttl=0)
    wait_until(lambda: proxy.get(origin.url(name)).refusal == REFUSED, "the answer to expire")
    assert private.dialled() == 0


def test_the_address_that_was_checked_is_dialled_without_a_second_lookup(proxy, origin):
    name = fresh_name()
    proxy.dns.answer(name, "127.0.0.1", ttl=0)
    assert proxy.get(origin.url(name)).status == 200
    assert proxy.dns.asked().count(name) <= 2  # A and AAAA


def test_an_answer_is_cached(proxy, origin):
    name = fresh_name()
    assert proxy.get(origin.url(name)).status == 200
    proxy.dns.forget_queries()
    assert proxy.connect(origin.authority(name)).status == 200
    assert proxy.lookups() == set()


def test_an_environment_cannot_grant_a_private_address(launch, origin, private):
    proxy = launch(limited("localhost", PRIVATE), allow_address=None)
    for host in ("localhost", PRIVATE):
        assert host in proxy.process.output, "no warning at start"
    assert "--allow-address" in proxy.process.output
    for host in ("localhost", PRIVATE):
        for reply in (proxy.get(origin.url(host)), proxy.connect(origin.authority(host))):
            assert reply.refusal == REFUSED
            assert "--allow-address" in reply.text
    assert (origin.dialled(), private.dialled()) == (0, 0)


def test_add_host_pins_and_permits_an_address_for_one_name_and_lists_nothing(launch, private):
    unlisted = "pinned.example.net"
    proxy = launch(add_host=[f"{API}={PRIVATE}", f"{unlisted}={PRIVATE}"])
    proxy.dns.answer(OTHER, PRIVATE)
    assert proxy.get(private.url(API)).body == HELLO
    assert proxy.get(private.url(OTHER)).refusal == REFUSED
    assert proxy.get(private.url(unlisted)).refusal == (403, "host_not_allowed")
    assert proxy.lookups() == {OTHER}
    assert private.dialled() == 1


def test_the_proxy_cannot_be_reached_through_itself(launch):
    proxy = launch(UNRESTRICTED)
    for host in (API, "127.0.0.1", "[::ffff:127.0.0.1]"):
        assert proxy.get(f"http://{host}:{proxy.port}/").refusal == REFUSED
        assert proxy.connect(f"{host}:{proxy.port}").refusal == REFUSED


@pytest.mark.parametrize("rcode", ["NXDOMAIN", "SERVFAIL", "NOERROR"])
@about_the_dial
def test_a_failed_lookup_is_a_gateway_error(proxy, origin, rcode):
    name = fresh_name()
    proxy.dns.fail(name, rcode)
    assert proxy.get(origin.url(name)).status in (502, 504)
    assert proxy.connect(origin.authority(name)).status in (502, 504)
    for kind in ("http", "connect"):
        assert proxy.log.close_of(kind=kind, decision="allow")["error"]


@about_the_dial
def test_a_failed_dial_is_a_502_that_keeps_the_address_to_itself(proxy):
    with reserved_port() as port:
        for reply in (proxy.get(f"http://{API}:{port}/"), proxy.connect(f"{API}:{port}")):
            assert reply.status == 502
            assert API in reply.text
            assert b"127.0.0.1" not in reply.stream.received
    for kind in ("http", "connect"):
        assert proxy.log.close_of(kind=kind, decision="allow")["error"]


@about_the_dial
def test_a_slow_lookup_holds_up_nothing_else(proxy, origin):
    slow = fresh_name()
    proxy.dns.hold(slow)
    waiting = proxy.dial().send(messages.request(origin.url(slow)))
    wait_until(lambda: slow in proxy.dns.asked(), "the lookup to start")
    assert proxy.get(origin.url(fresh_name())).body == HELLO
    proxy.dns.release(slow)
    assert Reply(waiting).body == HELLO


@about_the_dial
def test_a_lookup_or_dial_that_never_ends_is_given_up(proxy, origin):
    silent = fresh_name()
    proxy.dns.hold(silent)
    with black_hole("127.0.0.1") as port:
        waiting = [
            proxy.dial().send(data)
            for authority in (origin.authority(silent), f"{API}:{port}")
            for data in (messages.connect(authority), messages.request(f"http://{authority}/"))
        ]
        assert {Reply(stream).status for stream in waiting} <= {502, 504}


def test_the_next_address_is_tried_when_one_is_silent_or_refuses(launch, origin):
    proxy = launch(allow_address=["127.0.0.1/32", "127.0.0.2/31"])
    proxy.dns.answer(API, "127.0.0.2", "127.0.0.1")
    proxy.dns.answer(OTHER, "127.0.0.3", "127.0.0.1")
    with black_hole("127.0.0.2", origin.port):
        # Dialling has 10 s in all, so this succeeds only if the first address does not use them up.
        for host in (API, OTHER):
            assert proxy.get(origin.url(host)).body == HELLO
            assert proxy.connect(origin.authority(host)).status == 200
    has(proxy.log.close_of(host=API, kind="http"), address="127.0.0.1")
