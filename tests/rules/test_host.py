import ipaddress
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egressgate.rules.host import (
    InvalidHost,
    format_authority,
    is_address,
    parse_authority,
    parse_host,
    parse_target,
    to_ascii,
)

LONGEST = ".".join(["a" * 63] * 3 + ["a" * 61])

labels = st.text("abcXYZ09-_", max_size=6).map("n".__add__)
names = st.lists(labels, min_size=1, max_size=5).map(".".join)
ports = st.none() | st.integers(1, 65535)
syntax = st.text("af0x19.:[]@/\\%#?*- \n\x00\x1bü\uff1a", max_size=16)


@pytest.mark.parametrize(
    ("text", "host"),
    [
        ("API.Example.COM", "api.example.com"),
        ("api.example.com.", "api.example.com"),
        ("a_b.cdn.example.com", "a_b.cdn.example.com"),
        ("1.example.com", "1.example.com"),
        ("localhost", "localhost"),
        ("192.0.2.1", "192.0.2.1"),
        ("2001:DB8:0:0::1", "2001:db8::1"),
        ("::ffff:192.0.2.1", "192.0.2.1"),
        pytest.param(f"{LONGEST}.", LONGEST, id="longest"),
    ],
)
def test_a_host_has_one_form(text, host):
    assert parse_host(text) == host


@pytest.mark.parametrize(
    "text",
    [
        *("", ".", ".example.com", "a..example.com", "example.com..", "a example.com"),
        *("example.com\n", "example.com\x00.example.net", "\x1b[2J", "bücher.example.com"),
        *("127.1", "0x7f000001", "2130706433", "0177.0.0.1", "192.0.2.256", "example.0x"),
        *("[example.com]", "*.example.com", "fe80::1%eth0", "1:2"),
        pytest.param("a" * 64 + ".com", id="long label"),
        pytest.param(LONGEST + "a", id="long name"),
    ],
)
def test_what_is_no_host(text):
    with pytest.raises(InvalidHost):
        parse_host(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("example.com", ("example.com", None)),
        ("example.com:", ("example.com", None)),
        ("Example.com.:65535", ("example.com", 65535)),
        ("[2001:db8:0::1]:443", ("2001:db8::1", 443)),
    ],
)
def test_authorities(text, expected):
    assert parse_authority(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("example.com:0", "example.com:65536", "example.com:+80", "example.com:\u0668\u0660"),
        *("example.com:80\n", ":80", "user@example.com", "[example.com]:443", "[192.0.2.1]"),
        *("2001:db8::1", "2001:db8::1:443", "[::1", "[::1]443"),
        pytest.param("[" + ":" * 1_000_000, id="no backtracking"),
    ],
)
def test_what_is_no_authority(text):
    with pytest.raises(InvalidHost):
        parse_authority(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" example.com\n", ("example.com", None)),
        ("example.com/a:b@example.net", ("example.com", None)),
        ("HTTPS://Example.com", ("example.com", 443)),
        ("http://example.com:8080/?q=@example.net", ("example.com", 8080)),
        ("https://example.com:secret@example.net/", ("example.net", 443)),
        ("https://example.net#@example.com", ("example.net", 443)),
        ("https://Bücher.example.com:1", ("xn--bcher-kva.example.com", 1)),
        ("2001:db8::1", ("2001:db8::1", None)),
        ("ws://[2001:db8::1]/", ("2001:db8::1", 80)),
    ],
)
def test_targets(text, expected):
    assert parse_target(text) == expected


@pytest.mark.parametrize(
    "text", ["", "https://", "https://example.net\\@example.com", "example.net @example.com"]
)
def test_a_missing_or_ambiguous_target(text):
    with pytest.raises(InvalidHost):
        parse_target(text)


def test_sharp_s_is_not_folded_into_another_name():
    assert to_ascii("faß.example.com") == "xn--fa-hia.example.com"


@given(names, ports, st.sampled_from(["", "user@", "a:b@"]), st.sampled_from(["", "/@a", "?a@b"]))
def test_urls_are_split_as_urllib_splits_them(name, port, user, rest):
    url = f"https://{user}{format_authority(name, port)}{rest}"
    assert parse_target(url) == (urlsplit(url).hostname, urlsplit(url).port or 443)
    assert not is_address(parse_host(name))


@given(st.ip_addresses(), ports)
def test_addresses_are_compared_as_addresses(address, port):
    host, found = parse_authority(format_authority(address.exploded, port))
    assert ipaddress.ip_address(host) == (getattr(address, "ipv4_mapped", None) or address)
    assert (is_address(host), found) == (True, port)


@pytest.mark.parametrize("parse", [parse_authority, parse_target])
@given(text=syntax | st.text(max_size=8))
def test_any_text_gives_a_normal_host_or_a_safe_message(parse, text):
    try:
        host, port = parse(text)
    except InvalidHost as error:
        shown = str(error)
    else:
        assert parse_authority(format_authority(host, port)) == (host, port)
        shown = host
    assert shown.isascii()
    assert shown.isprintable()
