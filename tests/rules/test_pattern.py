from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egressgate.rules.pattern import InvalidPattern, PatternSet, parse_pattern

names = st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=4).map(".".join)


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("API.Example.com.", "api.example.com"),
        ("*.CDN.example.com", "*.cdn.example.com"),
        ("bücher.example.com", "xn--bcher-kva.example.com"),
        ("*.bücher.example.com", "*.xn--bcher-kva.example.com"),
        ("xn--bcher-kva.example.com", "xn--bcher-kva.example.com"),
        ("_a.example.com", "_a.example.com"),
        ("192.0.2.1", "192.0.2.1"),
        ("2001:db8:0::1", "2001:db8::1"),
        ("[2001:db8::1]", "2001:db8::1"),
    ],
)
def test_entries_are_normalised(text, pattern):
    assert parse_pattern(text) == pattern


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("https://example.com", "contains a URL scheme"),
        ("example.com:443", "contains a port"),
        ("[2001:db8::1]:443", "contains a port"),
        ("example.com/v1", "contains a path"),
        ("192.0.2.0/24", "address range"),
        ("example.com,example.net", "more than one name"),
        ("example.com example.net", "more than one name"),
        (" example.com", "white space"),
        ("*", "`type: unrestricted`"),
        ("*.*", "`type: unrestricted`"),
        ("*example.net", '"*.example.net"'),
        (".example.net", '"*.example.net"'),
        ("a.*.example.net", '"*.example.net"'),
        ("*-api.example.net", '"*.example.net"'),
        ("example.*.net", '"*.example.com"'),
        ("*.192.0.2.1", "wildcard on an IP address"),
        ("127.1", "four decimal numbers"),
        ("", "is not a host name"),
        ("${HOST}", "is not a host name"),
        ("\uff0a.example.com", "is not a host name"),
        ("\ud800.example.com", "international domain name"),
    ],
)
def test_a_bad_entry_says_what_to_write(text, advice):
    with pytest.raises(InvalidPattern) as caught:
        parse_pattern(text)
    assert advice in str(caught.value)


@given(st.text("a1.*:[]/ \x1bü\u3002", max_size=10) | st.text(max_size=6))
def test_any_text_gives_a_normal_pattern_or_a_safe_message(text):
    try:
        shown = parse_pattern(text)
    except InvalidPattern as error:
        shown = str(error)
    else:
        assert parse_pattern(shown) == shown
        assert "*" not in shown or text.startswith("*.")
    assert shown.isprintable()


@given(st.lists(names | names.map("*.".__add__), max_size=12), names)
def test_the_match_is_the_most_specific_that_a_glob_finds(patterns, host):
    covering = [x for x in patterns if fnmatchcase(host, x)]
    best = max(covering, key=lambda x: len(x.lstrip("*")), default=None)
    assert PatternSet(patterns).match(host) == best
