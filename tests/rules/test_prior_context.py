import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egressgate.rules.events import TYPES, InvalidEvent, parse_event
from egressgate.rules.links import key_of
from egressgate.rules.prior_context import MAX_LINKS, PAGES_KEPT, History
from tests.support import events as e

URL, OTHER = "https://docs.example.com/a", "https://other.example.com/"
BARE = URL.removeprefix("https://")
SEE = e.text(f"See {URL}.")

COUNTS = {
    "a user's message": e.said(f"Read {URL}"),
    "the same without a scheme": e.said(f"Read {BARE}"),
    "an outcome's description": e.outcome(f"Summarise {URL}"),
    "a search result's address": e.searched(OTHER, URL),
    "the same in JSON": e.tool("web_search", {}, e.text(json.dumps([{"url": URL}]))),
    "a full URL in a fetched page": e.fetched(OTHER, f"[a]({URL})"),
    "a custom tool's result": e.custom("lookup", SEE),
    "the same, echoing the model": e.custom("echo", SEE, given={"url": URL}),
    "a custom tool's search result": e.custom("find", e.hit(URL)),
}
DOES_NOT = {
    "an attached file": e.said("Read this.", e.page(URL)),
    "an attached link": e.said(
        "This.", {"type": "document", "source": {"type": "url", "url": URL}}
    ),
    "an outcome's rubric": e.outcome("Summarise.", rubric=URL),
    "the system prompt": [e.event("system.message", content=[SEE])],
    "the agent's configuration": e.updated(e.agent(servers={"docs": URL}) | {"system": URL}),
    "the model's own output": [e.event("agent.message", content=[SEE])],
    "the model's own call": e.fetched(URL),
    "a search result's snippet": e.tool("web_search", {}, e.hit(OTHER, URL)),
    "a name in a fetched page": e.fetched(OTHER, BARE),
    "a link past the limit": e.fetched(OTHER, "http:// " * MAX_LINKS + URL),
    "a fetched PDF": e.tool("web_fetch", {}, e.pdf(URL)),
    "a failed fetch": e.tool("web_fetch", {}, SEE, is_error=True),
    "the output of bash": e.tool("bash", {}, SEE, e.hit(URL)),
    "a file that was read": e.tool("read", {}, e.page(URL)),
    "an MCP tool's result": e.mcp("docs", SEE),
    "a custom tool's error": e.custom("lookup", SEE, is_error=True),
    "a result without its call": e.custom("lookup", SEE)[1:],
    "a longer URL": e.said(f"Read {URL}/b"),
}


def history_of(*events, history=None, stream=None):
    history = history or History()
    for event in filter(None, map(parse_event, events)):
        history.take(event, stream)
    return history


@pytest.mark.parametrize("name", [*COUNTS, *DOES_NOT])
def test_what_counts(name):
    assert history_of(*(COUNTS | DOES_NOT)[name]).has_shown(key_of(URL)) == (name in COUNTS)


def test_a_pages_links_count_for_a_while_and_again_when_it_is_fetched_again():
    history = history_of(*e.said(OTHER), *e.fetched(OTHER, URL))
    for number in range(PAGES_KEPT):
        assert history.has_shown(key_of(URL))
        history_of(*e.fetched(OTHER, f"{OTHER}{number}"), history=history)
    assert not history.has_shown(key_of(URL))
    assert history.has_shown(key_of(OTHER))
    assert history_of(*e.fetched(OTHER, URL), history=history).has_shown(key_of(URL))


def test_a_thread_has_only_what_it_is_sent_and_the_sender_was_shown():
    history = history_of(*e.said(URL), *e.started("t", "reader"))
    assert not history.has_shown(key_of(URL), "t")
    history_of(*e.sent("t", "reader", f"{URL} and {OTHER}"), history=history)
    assert history.has_shown(key_of(URL), "t")
    assert not history.has_shown(key_of(OTHER), "t")


def test_a_threads_own_stream_tells_the_same():
    history = history_of(*e.said(URL))
    history_of(*e.received("first", None, f"{URL} {OTHER}"), history=history, stream="t")
    assert [history.has_shown(key_of(x), "t") for x in (URL, OTHER)] == [True, False]


@pytest.mark.parametrize("counts_there", [True, False])
def test_a_url_comes_back_only_from_a_source_that_counts_for_the_sender(counts_there):
    history = History(lambda thread, _: counts_there or thread is None)
    history_of(*e.custom("lookup", SEE, session_thread_id="t"), history=history)
    assert not history.has_shown(key_of(URL))
    history_of(*e.received("t", "reader", URL), history=history)
    assert history.has_shown(key_of(URL)) == counts_there


@given(
    st.lists(
        st.sampled_from([*DOES_NOT.values(), e.sent("t", "a", URL), e.received("t", "a", URL)])
    )
)
def test_no_mixture_of_what_does_not_count_ever_counts(steps):
    history = history_of(*(event for step in steps for event in step))
    assert not any(history.has_shown(key_of(URL), thread) for thread in (None, "t"))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "text", URL, "\ud800", "[1]"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "text", "source", "data"]), inner)
    ),
    max_leaves=5,
)


@given(st.sampled_from(list(COUNTS.values())), st.sampled_from([None, *TYPES]), st.data())
def test_a_damaged_event_is_read_or_refused(events, kind, data):
    *before, last = events
    last = last | {data.draw(st.sampled_from(sorted(last))): data.draw(JSON)}
    try:
        history_of(*before, last | {"type": kind} if kind else last)
    except InvalidEvent as error:
        assert "event" in str(error)  # noqa: PT017 (either outcome is right)
