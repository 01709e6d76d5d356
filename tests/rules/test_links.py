import time
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egressgate.rules.links import InvalidUrl, find_pages, key_of, parse_url

PAGE = "https://docs.example.com/a"


@pytest.mark.parametrize(
    "other",
    [
        "http://docs.example.com/a",
        "https://www.docs.example.com/a",
        "https://docs.example.com/a/",
        "docs.example.com/a",
        "HTTPS://Docs.Example.COM.:443/a#part",
    ],
)
def test_these_are_one_page(other):
    assert key_of(other) == key_of(PAGE) == "docs.example.com/a"


@pytest.mark.parametrize(
    "other",
    [
        "https://docs.example.com",
        "https://docs.example.com/A",
        "https://docs.example.com/%61",
        "https://docs.example.com/a//",
        "https://docs.example.com/a?",
        "https://docs.example.com/a?data=secret",
        "https://docs.example.com/secret/../a",
        "https://docs.example.com:8443/a",
        "https://www.www.docs.example.com/a",
    ],
)
def test_what_could_carry_data_is_another_page(other):
    assert key_of(other) not in (None, key_of(PAGE))


@pytest.mark.parametrize(
    "url",
    [
        "",
        "file:///etc/passwd",
        "https://secret@docs.example.com/a",
        "https://docs.example.com\\@other.example.com/",
        "https://docs.example.com/a\r\nHost: b",
        "https://docs.example.com/\ud800",
        "https://2130706433/",
        "https://docs.example.com:0/",
        PAGE + "a" * 9000,
    ],
)
def test_these_are_not_urls(url):
    with pytest.raises(InvalidUrl):
        parse_url(url)


@pytest.mark.parametrize(
    ("text", "url"),
    [
        (f"See {PAGE}.", PAGE),
        (f"(see {PAGE}), then", PAGE),
        (f"[{PAGE}](https://other.example.com)", PAGE),
        (f"[x]({PAGE}_(b))", PAGE + "_(b)"),
        (f'{{"url":"{PAGE}?q[]=1&r=2"}}', PAGE + "?q[]=1&r=2"),
        (f"['https://other.example.com','{PAGE}']", PAGE),
        (f"https://other.example.com,{PAGE}", PAGE),
        (f"<{PAGE}>", PAGE),
        (f"<{PAGE}|a label>", PAGE),
        (f"|{PAGE}?q=1|a cell|", PAGE + "?q=1"),
        (f"|{PAGE}?titles=A|B|", PAGE + "?titles=A|B"),
        (f"|https://other.example.com?q|{PAGE}|", PAGE),
        (f"Is it {PAGE}?titles=A|B?", PAGE + "?titles=A|B"),
        (f"{PAGE}?query={{a}}", PAGE + "?query={a}"),
        (f"\\href{{{PAGE}}}{{text}}", PAGE),
        (f"{PAGE}\u3092\u898b\u3066", PAGE),
        (f"{PAGE}\u65e5\u672c", PAGE + "\u65e5\u672c"),
        (f"**{PAGE}**", PAGE),
        (f"{PAGE}/it's", PAGE + "/it's"),
        (f"{PAGE}/Inc.", PAGE + "/Inc."),
        (f"\u8bf7\u770b{PAGE}\u3002", PAGE),
        ("https://b\xfccher.example.com/\xe9", "https://xn--bcher-kva.example.com/%C3%A9"),
    ],
)
@pytest.mark.parametrize("bare", [False, True])
def test_a_url_is_found_among_punctuation(text, url, bare):
    assert key_of(url) in set(find_pages(text, bare=bare))


@pytest.mark.parametrize(
    "text",
    [
        "https://example.com/a",
        "https://example.com/{id}/a",
        "https://example.com/\u65e5\u672c",
        "write to pat@example.com",
        "write to example.com@example.net",
        "ftp://example.com",
        "https://example.net/?next=example.com",
        "https://example.com.example.net",
        "docs.example.com",
        "/srv/example.com",
    ],
)
def test_a_name_inside_something_else_is_not_a_url(text):
    assert "example.com" not in set(find_pages(text, bare=True))


def test_a_url_without_a_scheme_is_found_only_if_asked():
    text = "Try example.com, or docs.example.com:8443/a."
    assert {"example.com", "docs.example.com:8443/a"} <= set(find_pages(text, bare=True))
    assert not set(find_pages(text, bare=False))


@pytest.mark.parametrize("unit", ["a", "a.", "a-", "a+", "http://(", "a.b/[(", "a.b@", "a://'"])
def test_finding_is_linear(unit):
    began = time.process_time()
    set(find_pages(unit * 20_000, bare=True))
    assert time.process_time() - began < 1


PIECES = st.sampled_from(
    [*"/:@?#.[]\\ %\xe9\t-", "http://", "www.", "example.com", "a", "80", "::1"]
)


@given(st.lists(PIECES, max_size=12).map("".join))
def test_what_is_sent_means_the_same_to_another_parser(tail):
    try:
        url = parse_url("https://example.com" + tail)
    except InvalidUrl:
        return
    theirs = urlsplit(str(url))
    assert (theirs.hostname, theirs.port or 443, theirs.fragment) == (url.host, url.port, "")
    assert parse_url(str(url)) == url


@given(st.text("abc/_-=&%?", max_size=12), st.text("xy(\"' \n", max_size=6), st.text(max_size=6))
def test_a_url_between_spaces_is_always_found(path, before, after):
    url = f"{PAGE}/{path}"
    assert key_of(url) in set(find_pages(f"{before} {url} {after}", bare=True))
