"""Which spellings of a host get through, by CONNECT and by plain request alike."""

import pytest

from tests.support import messages
from tests.support.decision_log import has
from tests.support.policies import API, BLOCKED, environment, limited

NOWHERE = "nowhere.cdn.example.com"
PUNYCODE = "xn--bcher-kva.example.com"


@pytest.fixture(params=["connect", "http"])
def kind(request):
    return request.param


def attempt(proxy, kind, authority):
    line = f"CONNECT {authority}" if kind == "connect" else f"GET http://{authority}/"
    return proxy.ask(messages.head(f"{line} HTTP/1.1", {"Host": authority}))


@pytest.mark.parametrize(
    ("spelling", "host", "rule"),
    [
        (API, API, API),
        ("API.Example.COM", API, API),
        ("api.example.com.", API, API),
        ("a.b.cdn.example.com", "a.b.cdn.example.com", "*.cdn.example.com"),
    ],
)
def test_a_listed_name_is_allowed(proxy, origin, kind, spelling, host, rule):
    assert attempt(proxy, kind, origin.authority(spelling)).status == 200
    assert origin.dialled() == 1
    [decision] = proxy.log.decisions()
    has(decision, decision="allow", reason="allowed_host", host=host, rule=rule, kind=kind)


@pytest.mark.unopened("trustme signs no such name for the origin")
def test_a_name_with_an_underscore_is_allowed(proxy, origin, kind):
    assert attempt(proxy, kind, origin.authority("a_b.cdn.example.com")).status == 200
    has(proxy.log.wait_for("decision"), host="a_b.cdn.example.com", rule="*.cdn.example.com")


@pytest.mark.parametrize("entry", ["bücher.example.com", PUNYCODE])
def test_an_international_name_is_matched_and_logged_as_punycode(launch, origin, entry):
    proxy = launch(limited(entry))
    for kind in ("connect", "http"):
        assert attempt(proxy, kind, origin.authority(PUNYCODE)).status == 200
        has(proxy.log.wait_for("decision", kind=kind), decision="allow", host=PUNYCODE)
    assert proxy.lookups() == {PUNYCODE}


@pytest.mark.parametrize(
    "host",
    [
        BLOCKED,
        "www.api.example.com",
        "cdn.example.com",
        "badcdn.example.com",
        "api.example.com.example.net",
    ],
)
def test_an_unlisted_name_is_refused_with_no_lookup_or_connection(
    proxy, origin, kind, host, opened
):
    assert attempt(proxy, kind, origin.authority(host)).refusal == (403, "host_not_allowed")
    [decision] = proxy.log.decisions()
    has(decision, decision="deny", enforced=True, reason="host_not_allowed", host=host)
    has(decision, kind="connect" if opened else kind)
    assert proxy.lookups() == set()
    assert origin.dialled() == 0


@pytest.mark.parametrize("address", ["127.0.0.1", "127.1", "0x7f000001", "2130706433"])
def test_listing_a_name_does_not_list_its_address(proxy, origin, kind, address):
    assert proxy.get(origin.url(API)).status == 200
    assert attempt(proxy, kind, origin.authority(address)).status in (400, 403)
    assert proxy.lookups() <= {API}
    assert origin.dialled() == 1


@pytest.mark.parametrize(
    "authority",
    [
        "a\x00.cdn.example.com:{port}",
        "a\x01b.cdn.example.com:{port}",
        "a\x7f.cdn.example.com:{port}",
        "api.example.com\x00.example.net:{port}",
        "a..cdn.example.com:{port}",
        ".cdn.example.com:{port}",
        "api.example.com..:{port}",
        "[api.example.com]:{port}",
        NOWHERE + ":0",
        NOWHERE + ":65536",
    ],
)
def test_a_malformed_authority_is_a_400_with_no_lookup(proxy, origin, kind, authority):
    proxy.dns.fail(NOWHERE)  # were port 0 read as 80, there would still be nothing to dial
    assert attempt(proxy, kind, authority.format(port=origin.port)).status == 400
    assert proxy.log.decisions(decision="allow") == []
    assert proxy.lookups() == set()
    assert origin.dialled() == 0


@pytest.mark.parametrize(
    "policy", [limited(), environment({"type": "limited"})], ids=["empty", "left out"]
)
def test_without_allowed_hosts_everything_is_refused(launch, origin, policy):
    proxy = launch(policy)
    for kind in ("connect", "http"):
        assert attempt(proxy, kind, origin.authority(API)).refusal == (403, "host_not_allowed")
    assert proxy.lookups() == set()
    assert origin.dialled() == 0
