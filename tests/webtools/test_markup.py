import html
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egressgate.rules.links import find_pages, key_of
from egressgate.webtools.markup import text_of, title_of

BASE = "https://example.com/docs/"


def read(page):
    return "".join(text_of(page, BASE))


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<!doctype html><h2> A\n b </h2><p>c &amp; <b>d</b>e<br>f", "## A b\n\nc & de\nf"),
        ("<ul><li>a<li><p>b</ul>1 < 2", "- a\n\n- b\n\n1 < 2"),
        ("<table><tr><td>a<td>b<tr><td>c</table>", "a | b\nc"),
        ("<pre>a\n  b</pre>c  d", "a\n  b\n\nc d"),
        ("a<script>x = '<p>'</SCRIPT><style>p{}</style><!-- <p> -->b<!-- c", "ab"),
        ('<a title="href=no >" HREF=a?b&amp;c>x</a>', f"[x]({BASE}a?b&c)"),
        ('<base href="/b/"><a href="c (d)">x', "[x](https://example.com/b/c%20%28d%29)"),
        ('<a href="#top">a</a> <a href="javascript:x">b</a> <a href="//[">c</a>', "a b c"),
        ("&#" + "9" * 5000 + ";", "\ufffd"),
        ('<a href="a?b&region=1&copy=2&#38;c">x</a>', f"[x]({BASE}a?b&region=1&copy=2&c)"),
        ("<svg><title/></svg>a", "a"),
    ],
    ids=range(11),
)
def test_text(page, text):
    assert read(page) == text


def test_the_title_is_apart():
    page = "<title> A &lt;\n B</title>c"
    assert (title_of(page), read(page)) == ("A < B", "c")


@pytest.mark.parametrize("unit", ["<a ", "<!--", '<a b="', "</", "<title ", "<script>", "&a", "= "])
def test_malformed_pages_take_linear_time(unit):
    began = time.process_time()
    for page in unit * 30_000, "<a " + unit * 30_000:
        read(page), title_of(page)
    assert time.process_time() - began < 1


WHOLE_TAGS = st.lists(st.sampled_from(["<p>", "</p>", "<li>", "<a href=x>", "</a>", "<td>", " "]))


@given(WHOLE_TAGS, st.text("ab<>&\"'", min_size=1), st.text("ab()'\" &,", min_size=1), WHOLE_TAGS)
def test_text_and_links_survive_any_nesting(before, words, path, after):
    link = f'<a href="/p{html.escape(path)}z">{html.escape(words)}</a>'
    text = read("".join([*before, link, *after]))
    url = text.partition(f"[{words}](https://example.com/p")[2].partition(")")[0]
    assert url.endswith("z")
    assert key_of(f"https://example.com/p{url}") in set(find_pages(text, bare=False))
