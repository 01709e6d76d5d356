"""What is signed for each host, how much is kept, and who waits for it."""

import asyncio
import ssl
import threading
from contextlib import suppress

import pytest

from egressgate.files.authority import new_authority
from egressgate.net import certificates as module
from egressgate.net.certificates import Certificates
from tests.inspect.authorities import handshake, served_certificate
from tests.support.inside_tls import trusting
from tests.support.policies import API, OTHER
from tests.support.waiting import PATIENCE

AUTHORITY = new_authority()
ROOT = AUTHORITY.chain[-1]
LONGEST = ".".join(["a" * 63] * 3 + ["b" * 49, "example.com"])


def make(certificates, host, is_allowed=True):
    return asyncio.run(certificates.make(host, "asker", is_allowed=is_allowed))


@pytest.mark.parametrize(
    ("host", "name"),
    [
        *((x, ("DNS", x)) for x in (API, "a_b.example.com", "xn--bcher-kva.example.com", LONGEST)),
        *((x, ("DNS", x)) for x in (f"{'a' * size}.example.com" for size in (51, 52, 53))),
        ("192.0.2.1", ("IP Address", "192.0.2.1")),
        ("2001:db8::1", ("IP Address", "2001:DB8:0:0:0:0:0:1")),
    ],
)
def test_a_strict_client_accepts_it_for_that_host_alone(host, name):
    assert served_certificate(AUTHORITY, ROOT, host)["subjectAltName"] == (name,)


def test_the_cache_is_bounded_and_refused_names_push_out_no_allowed_one(monkeypatch):
    monkeypatch.setattr(module, "MAX_CACHED", 3)
    certificates, hosts = Certificates(AUTHORITY), [f"n{n}.example.com" for n in range(6)]
    busy = make(certificates, API)
    for host in hosts:
        make(certificates, host)
        assert certificates.cached(API, is_allowed=True) is busy
    for host in hosts:
        make(certificates, host, is_allowed=False)
    assert [x for x in hosts if certificates.cached(x, is_allowed=True)] == hosts[-2:]
    assert [x for x in hosts if certificates.cached(x, is_allowed=False)] == hosts[-3:]


def test_a_certificate_is_renewed_long_before_it_expires(monkeypatch):
    certificates = Certificates(AUTHORITY)
    first = make(certificates, API)
    expiry = handshake(first, trusting(ROOT))[0].getpeercert()["notAfter"]
    monkeypatch.setattr(module, "time", lambda: ssl.cert_time_to_seconds(expiry) - 30 * 86400)
    assert make(certificates, API) is not first


def test_sessions_of_clients_that_take_no_tickets_do_not_pile_up():
    certificates, old_client = Certificates(AUTHORITY), trusting(ROOT)
    old_client.maximum_version = ssl.TLSVersion.TLSv1_2
    old_client.options |= ssl.OP_NO_TICKET
    held = []
    for _ in range(2 * module.MAX_SESSIONS):
        context = make(certificates, API)
        held.append(context.session_stats()["number"])
        with suppress(ssl.SSLWantReadError):
            handshake(context, old_client)[1].unwrap()  # a clean end keeps the session
        certificates.trim_sessions(API)
    assert max(held) == module.MAX_SESSIONS


@pytest.mark.parametrize("asker", ["flooder", "neighbour"])
def test_a_flood_of_new_names_holds_up_neither_the_loop_nor_the_next_allowed_name(asker):
    """The flooder's own allowed name goes ahead of its refused ones, too."""
    certificates, made, loop_ran = Certificates(AUTHORITY), [], threading.Event()

    def sign(host):
        assert loop_ran.wait(PATIENCE)
        made.append(host)
        return object()

    async def flood():
        is_allowed = asker == "neighbour"
        asked = [
            certificates.make(f"n{n}.example.com", "flooder", is_allowed=is_allowed)
            for n in range(50)
        ]
        asked += [certificates.make(OTHER, asker, is_allowed=True) for _ in range(5)]
        all_made = asyncio.gather(*asked)
        asyncio.get_running_loop().call_soon(loop_ran.set)
        await all_made

    certificates._make = sign
    asyncio.run(flood())
    assert (made.index(OTHER), made.count(OTHER), len(made)) == (1, 1, 51)
