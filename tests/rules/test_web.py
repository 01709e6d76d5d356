from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egressgate.rules.agent import Agent, WebTool
from egressgate.rules.domain import Domain
from egressgate.rules.environment import Networking
from egressgate.rules.reach import Reach
from egressgate.rules.thread import Thread, find_thread, threads_of
from egressgate.rules.web import WebRules, mcp_blocked_message
from tests.support.agent_values import agent

OPEN = WebRules()
PLAIN = Thread((agent(),))


def limited(*hosts, **switches):
    return WebRules(Networking("limited", hosts, **switches))


def allowing(*domains, name="agent", **more):
    return agent(name, fetch={"allowed_domains": list(domains), **more})


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("https://EXAMPLE.com./x", "allowed_domain"),
        ("www.example.com/x", "allowed_domain"),
        ("http://a.b.example.com:8080", "allowed_domain"),
        ("https://badexample.com", "domain_not_allowed"),
        ("https://example.com.example.net", "domain_not_allowed"),
        ("https://example.com@example.net/example.com", "domain_not_allowed"),
        ("https://example.org", "domain_not_allowed"),  # www. is just a subdomain
        ("https://example.net\\@example.com", "invalid_url"),
        ("ftp://example.com", "invalid_url"),
        ("", "invalid_url"),
    ],
)
def test_an_allow_list(url, reason):
    verdict = OPEN.fetch(Thread((allowing("example.com", "www.example.org"),)), url)
    assert (verdict.reason, bool(verdict)) == (reason, reason == "allowed_domain")


def test_a_block_list_binds_its_own_tool_and_nothing_else():
    thread = Thread((agent("a", fetch={"blocked_domains": ["ads.example.com"]}),))
    verdict = OPEN.fetch(thread, "https://x.ads.example.com/")
    assert (verdict.allowed, verdict.rule, verdict.agent) == (False, "ads.example.com", "a")
    assert verdict.text == "url_not_allowed: x.ads.example.com is in blocked_domains."
    assert OPEN.fetch(thread, "example.com").text is None
    assert OPEN.search(thread, "ads.example.com")


def test_a_search_path_is_a_prefix_and_a_refused_result_has_no_error():
    thread = Thread((agent(search={"allowed_domains": ["example.com/blog"]}),))
    assert OPEN.search(thread, "https://www.example.com/blog/1?x")
    for url in "example.com", "example.com/docs/blog", "example.com?/blog":
        verdict = OPEN.search(thread, url)
        assert (verdict.allowed, verdict.code) == (False, None)


@pytest.mark.parametrize("tool", ["web_fetch", "web_search"])
def test_allowed_hosts_binds_both_tools_and_the_switches_add_nothing(tool):
    rules = limited("example.com", allow_package_managers=True, allow_mcp_servers=True)
    assert rules.judge(tool, PLAIN, "example.com").rule == "example.com"
    assert rules.judge(tool, PLAIN, "www.example.com").reason == "host_not_allowed"
    assert not rules.judge(tool, PLAIN, "crates.io")
    assert not limited().judge(tool, PLAIN, "example.com")
    assert WebRules(Networking("unrestricted")).judge(tool, PLAIN, "example.com")


@pytest.mark.parametrize(
    ("domain", "entry", "is_covered", "is_fetched"),
    [
        ("docs.example.com", "docs.example.com", True, True),
        ("docs.example.com", "*.example.com", True, True),
        ("docs.example.com", "example.com", False, False),
        ("example.com", "*.example.com", True, False),
        ("example.com", "docs.example.com", False, False),
    ],
)
def test_the_check_at_creation_opens_nothing(domain, entry, is_covered, is_fetched):
    rules, one = limited(entry), allowing(domain)
    assert (not list(Reach(rules).uncovered_domains(one))) == is_covered
    assert rules.fetch(Thread((one,)), domain).allowed == is_fetched


def test_only_an_enabled_tools_allow_list_has_to_be_covered():
    one = agent(
        fetch={"enabled": False, "allowed_domains": ["example.com"]},
        search={"blocked_domains": ["example.com"]},
    )
    assert not list(Reach(limited()).uncovered_domains(one))
    assert not list(Reach(OPEN).uncovered_domains(allowing("example.com")))


def test_allow_lists_intersect_and_block_lists_add_up():
    own = agent("own", fetch={"blocked_domains": ["x.docs.example.com"]})
    caller = allowing("docs.example.com", "example.org", name="caller")
    thread = Thread((allowing("example.com", name="session"),)).start(caller).start(own)
    hosts = "docs.example.com", "x.docs.example.com", "example.com", "example.org"
    assert [(x.allowed, x.agent) for x in (OPEN.fetch(thread, host) for host in hosts)] == [
        (True, "caller"),
        (False, "own"),
        (False, "caller"),
        (False, "session"),
    ]


def test_an_empty_intersection_keeps_the_tool_and_refuses_every_call():
    verdict = OPEN.fetch(Thread((allowing("example.org"), allowing("example.com"))), "example.org")
    assert verdict.text == "url_not_allowed: No domain is permitted for this agent."


def test_a_grader_has_neither_tool_and_a_callers_switch_is_its_own():
    grader = PLAIN.start(Agent())
    assert OPEN.fetch(grader, "example.com").reason == "tool_disabled"
    assert OPEN.search(grader, "example.com").reason == "tool_disabled"
    assert OPEN.fetch(Thread((agent(), Agent())), "example.com")


def test_the_first_value_set_wins():
    def setting(tokens, city):
        location = city and {"type": "approximate", "city": city}
        return agent(fetch={"max_content_tokens": tokens}, search={"user_location": location})

    thread = Thread((setting(None, None), setting(900, None), setting(5, "Oslo")))
    assert (thread.max_content_tokens, thread.user_location.city) == (900, "Oslo")
    assert thread.start(setting(1000, "Rome")).max_content_tokens == 1000
    assert thread.start(setting(1000, "Rome")).user_location.city == "Rome"


def test_finding_a_thread():
    leaf = Agent("leaf", "agent_1")
    root = Agent("root", delegates=(Agent("middle", delegates=(leaf,)),))
    assert [x.agent.name for x in threads_of(root)] == ["root", "middle", "leaf"]
    assert [x.name for x in find_thread(root, "agent_1").agents] == ["leaf", "middle", "root"]
    assert find_thread(root, "self") is None
    assert find_thread(replace(root, delegates_to_self=True), "self").agent.name == "root"


def test_mcp():
    url = "https://mcp.linear.app/mcp"
    assert limited("*.linear.app").mcp(url).rule == "*.linear.app"
    assert limited(allow_mcp_servers=True).mcp(url).reason == "mcp_servers_allowed"
    assert OPEN.mcp(url)
    assert not limited("linear.app").mcp(url)
    assert not limited(allow_package_managers=True).mcp("https://api.github.com/mcp")
    assert mcp_blocked_message([("linear", "mcp.linear.app")]) == (
        'MCP server host(s) blocked by environment network policy: "linear" (mcp.linear.app). '
        "Add these hosts to the environment's allowed_hosts, or set allow_mcp_servers=true."
    )


NAMES = ["example.com", "a.example.com", "b.example.com", "a.a.example.com", "example.org"]
HOSTS = [*NAMES, *(f"new.{name}" for name in NAMES)]
lists = st.lists(st.sampled_from(NAMES).map(Domain), min_size=1, max_size=2).map(tuple)
tools = st.just(WebTool(True)) | lists.flatmap(
    lambda x: st.sampled_from([WebTool(True, x), WebTool(True, None, x)])
)
threads = st.lists(st.builds(Agent, web_fetch=tools), min_size=1, max_size=3).map(
    lambda agents: Thread(tuple(agents))
)
entries = st.lists(st.sampled_from([*NAMES, *(f"*.{name}" for name in NAMES)]), max_size=3)
environments = st.just(OPEN) | entries.map(lambda x: limited(*x))


@given(environments, threads)
def test_a_thread_gets_what_each_of_its_agents_would_get_alone(rules, thread):
    for host in HOSTS:
        alone = [rules.fetch(Thread((x,)), host) for x in thread.agents]
        assert rules.fetch(thread, host).allowed == all(alone)


@given(environments, threads)
def test_returning_nothing_means_that_no_host_passes(rules, thread):
    passes = any(rules.fetch(thread, host) for host in [*HOSTS, "example.net"])
    assert Reach(rules).returns_nothing(thread, "web_fetch") == (not passes)


@given(st.text(":/@\\.[]?# aé\0") | st.text())
def test_no_text_gets_past_an_environment_without_hosts(url):
    assert not limited().fetch(PLAIN, f"https://{url}")
    assert not limited().mcp(url)


@pytest.mark.parametrize(
    ("entry", "path", "is_covered"),
    [
        ("/blog", "/%62log/a", True),
        ("/blog", "/a/../blog", True),
        ("/blog", "/blog/../a", False),
        ("/blog", "/blog/%2e%2e/a", False),
        ("/blog", "/blog/.well-known/", True),
        ("/blog", "//host/./blog", False),
        ("/caf%c3%a9", "/café", True),
        ("/a:b", "/a%3Ab/[\ud800/.", True),
    ],
)
def test_a_search_path_is_compared_however_it_is_spelt(entry, path, is_covered):
    for key in ("allowed_domains", "blocked_domains"):
        thread = Thread((agent(search={key: [f"example.com{entry}"]}),))
        verdict = OPEN.search(thread, f"https://example.com{path}")
        assert verdict.allowed == (is_covered == (key == "allowed_domains"))
