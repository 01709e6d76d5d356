import subprocess
import sys
from types import SimpleNamespace

import pytest

import egressgate
from tests.support import events as e
from tests.support.decision_log import has
from tests.support.policies import API, BLOCKED, OTHER

A, B, C = (f"https://{host}/a" for host in (API, OTHER, "img.cdn.example.com"))
UNSEEN = "url_not_in_prior_context"


def feed(web, *events):
    for event in events:
        web.feed(event)


def codes(web, *urls, **where):
    return [web.judge(url, **where).code for url in urls]


def test_host_rules_come_before_prior_context(session):
    web = session(A, "crates.io")
    assert codes(web, A, B, BLOCKED, "crates.io") == [None, UNSEEN, *["url_not_allowed"] * 2]
    assert web.judge(A)
    assert not web.judge(B)


def test_prior_context_holds_in_an_unrestricted_environment(session, policy):
    assert codes(session(BLOCKED, rules=policy(hosts=())), BLOCKED, A) == [None, UNSEEN]


@pytest.mark.parametrize("host", ["169.254.169.254", "10.0.0.1", "[::ffff:10.0.0.1]", "localhost"])
def test_a_private_address_is_refused_even_if_the_user_gave_it(session, policy, host):
    web = session(url := f"http://{host}/", rules=policy(hosts=(), allow_address=()))
    assert (web.judge(url).code, web.judge(url).reason) == ("url_not_allowed", "private_dest_ip")


def test_the_blocklist_holds(session, policy, tmp_path):
    (blocked := tmp_path / "blocked.txt").write_text(API)
    assert session(A, rules=policy(blocklist=blocked)).judge(A).reason == "blocklisted"


def only(kind, name):
    return {"type": kind, "tools": [{"type": "tool_reference", "name": name}]}


@pytest.mark.parametrize(
    ("sources", "lost"),
    [
        ({}, ""),
        ({"user_input": "none"}, "user outcome"),
        ({"client_tool_results": {"type": "none"}}, "one two"),
        ({"client_tool_results": only("only", "one")}, "two"),
        ({"client_tool_results": only("except", "one")}, "one"),
        ({"server_tool_results": only("only", "web_search")}, "page"),
        ({"server_tool_results": "none"}, "search page"),
    ],
)
def test_url_sources_narrow_what_counts_from_the_moment_of_an_update(session, sources, lost):
    urls = {x: f"{A}/{x}" for x in ("user", "outcome", "one", "two", "search", "page")}
    web = session(urls["user"])
    feed(web, *e.outcome(urls["outcome"]), *e.searched(urls["search"]), *e.fetched(A, urls["page"]))
    feed(web, *e.custom("one", e.text(urls["one"])), *e.custom("two", e.text(urls["two"])))
    assert all(map(web.judge, urls.values()))
    feed(web, *e.updated(e.agent(fetch={"url_sources": sources}, custom=["one", "two"])))
    assert [name for name, url in urls.items() if not web.judge(url)] == lost.split()


def test_a_thread_obeys_its_own_lists_and_the_sessions_current_ones(session):
    reader = e.agent("reader", fetch={"allowed_domains": [API, OTHER]})
    web = session(A, B, C, agent=e.agent(delegates=[reader]))
    assert codes(web, A, thread="t") == ["unavailable"]
    feed(web, *e.started("t", "reader"), *e.sent("t", "reader", f"{A} {B} {C}"))
    assert codes(web, A, B, C, thread="t") == [None, None, "url_not_allowed"]
    web.update({"tools": e.agent(fetch={"blocked_domains": [OTHER]})["tools"]})
    assert codes(web, A, B, C, thread="t") == [None, "url_not_allowed", "url_not_allowed"]
    assert codes(web, A, B, C) == [None, "url_not_allowed", None]


def test_a_delegate_that_is_only_an_id_gets_nothing(session):
    web = session(A, agent=e.agent(delegates=["agent_01"]))
    feed(web, *e.sent("t", "reader", A))
    assert (web.judge(A).allowed, web.judge(A, thread="t").reason) == (True, "unknown_agent")


def test_a_name_that_two_delegates_share_gets_neither_ones_lists(session):
    strict = e.agent("reader", fetch={"blocked_domains": [API]}) | {"id": "agent_2"}
    web = session(A, agent=e.agent(delegates=[e.agent("reader"), strict]))
    feed(web, *e.sent("t", "reader", A))
    assert web.judge(A, thread="t").reason == "unknown_agent"


def test_what_only_holds_an_agent_is_not_taken_for_one(session):
    web, holder = session(A), {"agent": e.agent(fetch={"blocked_domains": [API]})}
    for misuse in web.update, lambda x: session(agent=x):
        with pytest.raises(egressgate.InvalidFile, match="Give just its `agent`"):
            misuse(holder)
    assert not web.judge(A)


def test_an_old_update_that_comes_again_does_not_undo_a_newer_one(session):
    web, wide = session(A), e.updated(e.agent())
    feed(web, *wide, *e.updated(e.agent(fetch={"blocked_domains": [API]})), *wide)
    assert web.judge(A).reason == "blocked_domain"


def test_an_invalid_update_refuses_everything_until_a_valid_one(session):
    web = session(A)
    with pytest.raises(egressgate.InvalidFile, match="Empty list"):
        feed(web, *e.updated(e.agent(fetch={"allowed_domains": []})))
    assert codes(web, A) == ["unavailable"]
    web.update(e.agent())
    assert web.judge(A)


def test_a_stand_in_takes_the_built_in_tools_lists_and_its_place_as_a_source(session):
    off = {"enabled": False, "blocked_domains": [OTHER]}
    agent = e.agent(fetch=off, custom=["get"])
    assert codes(session(A, agent=agent), A) == ["unavailable"]
    web = session(A, B, agent=agent, fetch_tool="get")
    feed(web, *e.custom("get", e.page(f"{C} {API}/bare")))
    assert codes(web, A, B, C, f"{API}/bare") == [None, "url_not_allowed", None, UNSEEN]


def test_search_keeps_what_the_lists_allow_and_that_can_then_be_fetched(session, log):
    web = session(agent=e.agent(search={"blocked_domains": [f"{API}/secret"]}))
    kept = [A, {"url": B}, e.hit(C), SimpleNamespace(url=f"{A}?secret")]
    dropped = [f"https://{API}/secret/b", f"https://{BLOCKED}/", "javascript:x"]
    assert web.filter_search(iter([*dropped, *kept])) == kept
    assert codes(web, A, B, C, dropped[0]) == [None, None, None, UNSEEN]
    assert [x["decision"] for x in log.decisions(via="web_search")] == ["deny"] * 3 + ["allow"] * 4
    has(log.decisions()[0], reason="url_not_allowed", detail="blocked_domain", rule=API)
    assert b"secret" not in log.read()


@pytest.mark.parametrize(
    ("misuse", "error", "words"),
    [
        (lambda _: egressgate.WebSession("environment.yaml"), TypeError, "egressgate.load"),
        (lambda new: new(timeout=0), ValueError, "above 0"),
        (lambda new: new(agent="missing.md"), egressgate.InvalidFile, "missing.md"),
        (lambda new: new(log="/"), egressgate.CannotRun, "Cannot open the log"),
        (lambda new: new().feed("{}"), egressgate.InvalidEvent, "`type`"),
        (lambda new: new().feed({"type": "agent.tool_use"}), egressgate.InvalidEvent, "`name`"),
        (lambda new: new().answer(*e.said("")), egressgate.InvalidEvent, "custom_tool_use"),
        (lambda new: new().filter_search([{"link": A}]), TypeError, "`url` or `source`"),
        (lambda new: new().filter_search(A), TypeError, "list"),
    ],
)
def test_misuse_is_explained(session, misuse, error, words):
    with pytest.raises(error, match=words):
        misuse(session)


def test_deciding_hosts_does_not_import_requests():
    check = "import sys, egressgate; egressgate.load; assert 'requests' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize(
    "block",
    [
        e.text(r'{"body": "See:\nhttps://api.example.com/a?b&c\nThanks"}'),
        e.text(r'{"url": "https:\/\/api.example.com\/a?b\u0026c"}'),
        e.text('<a href="https://api.example.com/a?b&amp;c">'),
        e.hit("https://example.org/", "See https://api.example.com/a?b&c"),
    ],
)
def test_a_url_counts_however_a_custom_tool_wraps_it(session, block):
    web = session()
    for event in e.custom("lookup", block):
        web.feed(event)
    assert web.judge("https://api.example.com/a?b&c")
    assert not web.judge("https://api.example.com/a?b")
    assert not web.judge("https://api.example.com/")
