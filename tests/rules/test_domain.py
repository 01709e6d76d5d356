import pytest
from hypothesis import given
from hypothesis import strategies as st

from egressgate.rules.domain import Domain, DomainSet, InvalidDomain, intersection, parse_domain

LONGEST = ".".join(["a" * 63] * 3) + "." + "a" * 59 + ".com"
names = st.lists(st.sampled_from(["a", "b", "ab"]), max_size=3).map(
    lambda labels: ".".join([*labels, "example.com"])
)
paths = st.sampled_from(["", "/a", "/ab", "/a/b", "/b"])
lists = st.lists(st.builds(Domain, names, paths), max_size=4).map(tuple)


@pytest.mark.parametrize(
    ("text", "normal"),
    [
        ("Example.COM", "example.com"),
        ("example.com/", "example.com"),
        ("example.com.", "example.com"),
        ("a_b.c-d.example.co.uk", "a_b.c-d.example.co.uk"),
        ("xn--bcher-kva.example.com", "xn--bcher-kva.example.com"),
        ("1.example.com", "1.example.com"),
        ("local.example.com", "local.example.com"),
        ("github.io", "github.io"),
        (LONGEST, LONGEST),
    ],
)
def test_valid_entries(text, normal):
    assert str(parse_domain(text)) == normal


@pytest.mark.parametrize(
    ("why", "texts"),
    {
        "1 to 255 characters": ["", f"a{LONGEST}"],
        "scheme": ["https://example.com"],
        "port": ["example.com:443"],
        "credentials": ["user@example.com", "user:word@example.com"],
        "white space": [" example.com", "example.com\n", "a.example.com b.example.com"],
        "wildcards": ["*.example.com", "*", ".example.com", "a.*.example.com"],
        'write "xn--bcher-kva.example.com"': ["bücher.example.com"],
        "is ASCII": ["\N{KELVIN SIGN}.example.com", "\ud800.example.com"],
        "IP addresses": ["203.0.113.7", "127.1", "0x7f000001", "2130706433", "::1", "[::1]"],
        "single label or a bare registry suffix": ["intranet", "com", "co.uk", "xn--55qx5d.cn"],
        "hyphen": ["-a.example.com", "a-.example.com", "a..example.com", "a,b.example.com"],
        "local or internal": [
            "localhost",
            *(f"a.{x}" for x in ("localhost", "local", "internal", "localdomain", "invalid")),
        ],
        "only web_search takes a path": ["example.com/blog", "example.com//"],
    }.items(),
)
def test_invalid_entries(why, texts):
    for text in texts:
        with pytest.raises(InvalidDomain, match=why):
            parse_domain(text)


def test_a_search_path():
    assert parse_domain("Example.com/Blog/", takes_path=True) == Domain("example.com", "/Blog")
    for character in " ?#$,|^!é":
        with pytest.raises(InvalidDomain):
            parse_domain(f"example.com/a{character}b", takes_path=True)


@given(st.text("ab1.-_/*:@ é[x", max_size=12) | st.text(), st.sampled_from(["", ".example.com"]))
def test_any_text_is_rejected_or_has_a_stable_normal_form(start, end):
    try:
        domain = parse_domain(start + end, takes_path=True)
    except InvalidDomain:
        return
    assert parse_domain(f"{domain.name.upper()}{domain.path}/", takes_path=True) == domain


@given(names, names)
def test_a_domain_covers_the_names_that_end_in_its_labels(name, host):
    labels = name.split(".")
    assert Domain(name).covers(host) == (host.split(".")[-len(labels) :] == labels)


@given(lists, lists, names, paths)
def test_an_intersection_covers_just_what_both_lists_do(one, other, host, path):
    by_both = all(any(x.covers(host, path) for x in each) for each in (one, other))
    assert DomainSet(intersection(one, other)).covers(host, path) == by_both
