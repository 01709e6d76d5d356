import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from egressgate.files.agent import agent_from_dict, load_agent, update_agent
from egressgate.files.problems import InvalidFile
from egressgate.rules.agent import SourceFilter, UrlSources, UserLocation
from tests.support.agent_values import TOOLSET, agent, errors_of, only, servers, toolset

EXAMPLE = """\
tools:
  - type: agent_toolset_20260401
    default_config: {enabled: true, permission_policy: {type: always_ask}}
    configs:
      - {name: web_fetch, blocked_domains: [ads.example.com], max_content_tokens: 50000}
      - name: web_search
        allowed_domains: [example.com/blog]
        user_location: {type: approximate, country: NO, timezone: America/Chicago}
      - {name: bash, enabled: false}
  - {type: custom, name: lookup, description: Look up., input_schema: {type: object}}
  - {type: mcp_toolset, mcp_server_name: linear}
mcp_servers: [{type: url, name: linear, url: "https://MCP.linear.app:8443/mcp"}]
"""
URL = "https://mcp.example.com"


def fetch(**config):
    return {"tools": only("web_fetch", **config)}


def located(**location):
    return {"tools": only("web_search", user_location={"type": "approximate", **location})}


def sources(kind, *names):
    return {"type": kind, "tools": [{"type": "tool_reference", "name": x} for x in names]}


def roster(*agents):
    return {"multiagent": {"type": "coordinator", "agents": list(agents)}}


def subagents(**member):
    return {"multiagent": {"type": "multiagent_20261001", "subagents": member}}


def test_a_file(write):
    one, problems = load_agent(write(f"---\n{EXAMPLE}---\nA prompt.\n", "helper.md"))
    assert (one.name, one.has_bash, one.custom_tools, problems) == ("helper", False, {"lookup"}, [])
    assert (one.web_fetch.allowed_domains, one.web_fetch.max_content_tokens) == (None, 50000)
    assert [(str(x), x.place.line) for x in one.web_search.allowed_domains] == [
        ("example.com/blog", 8)
    ]
    assert one.web_search.user_location == UserLocation(country="NO", timezone="America/Chicago")
    assert [(x.name, x.host) for x in one.mcp_servers] == [("linear", "mcp.linear.app")]


@pytest.mark.parametrize(
    ("default", "own", "enabled"),
    [(None, None, True), (False, None, False), (False, True, True), (True, False, False)],
)
def test_a_configs_own_switch_wins(default, own, enabled):
    tools = [toolset({"name": "web_fetch", "enabled": own}, default_config={"enabled": default})]
    one = agent_from_dict({"tools": tools})
    assert (one.web_fetch.enabled, one.web_search.enabled) == (enabled, default is not False)
    assert not agent_from_dict({"name": "without the toolset"}).web_fetch.enabled


def test_the_apis_own_words():
    assert errors_of(fetch(allowed_domains=["example.com"], blocked_domains=["example.org"])) == [
        "Only one of allowed_domains or blocked_domains may be set."
    ]
    assert errors_of(fetch(allowed_domains=[])) == [
        "allowed_domains: Empty list of domains is ambiguous. Provide at least one domain or null."
    ]
    assert errors_of(fetch(allowed_domains=["127.1"])) == [
        'allowed_domains.0: IP addresses are not supported; provide a plain hostname like "example'
        '.com"'
    ]


@pytest.mark.parametrize(
    "value",
    [
        fetch(allowed_domains=None, blocked_domains=["example.com"]),
        fetch(allowed_domains=[f"d{n}.example.com" for n in range(64)]),
        servers(**{f"s{n}": URL for n in range(20)}),
        roster({"type": "self"}, {"type": "advisor", "model": "m"}, "agent_1"),
        {"multiagent": {"type": "multiagent_20261001", "workflows": {"type": "disabled"}}},
    ],
)
def test_valid(value):
    assert errors_of(value) == []


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (fetch(allowed_domains=[f"d{n}.example.com" for n in range(65)]), "the limit is 64"),
        (fetch(blocked_domains=["example.com", "EXAMPLE.com/"]), "blocked_domains.1: "),
        (fetch(blocked_domains=[None]), "blocked_domains.0: an entry is text"),
        (fetch(allowed_domains="example.com"), "must be a list"),
        (fetch(allowed_domain=["example.com"]), "Did you mean `allowed_domains`?"),
        (fetch(allowed_hosts=["example.com"]), "The web tools take `allowed_domains`"),
        (fetch(user_location={"type": "approximate"}), "in the entry for `web_search`"),
        (fetch(max_uses=3), "`max_uses` is not supported"),
        (fetch(citations={"enabled": True}), "`citations` is not supported"),
        (fetch(cache_control={}), "`cache_control` is not supported"),
        (fetch(max_content_tokens=0), "above 0"),
        (fetch(max_content_tokens=True), "above 0"),
        (fetch(enabled="false"), "`true` or `false`"),
        (fetch(type="web_search"), "Write `web_fetch`"),
        (located(timezone="Mars/Olympus"), "IANA"),
        (located(timezone="America"), "IANA"),
        (located(timezone="../UTC"), "IANA"),
        (located(country="us"), "two-letter"),
        (fetch(url_sources={"user_input": "some"}), "`all`, `none`"),
        (fetch(url_sources={"user_input": sources("only", "a")}), "Write `all` or `none`"),
        (fetch(url_sources={"client_tool_results": sources("only")}), "at least one"),
        (fetch(url_sources={"client_tool_results": sources("only", "a")}), "not a custom tool"),
        (fetch(url_sources={"client_tool_results": sources("all", "a")}), "no effect"),
        (fetch(url_sources={"server_tool_results": sources("except", "bash")}), "not web_fetch"),
        (fetch(url_sources=dict.fromkeys(UrlSources.__slots__, "none")), "all three"),
        ({"tools": only("bash", allowed_domains=["example.com"])}, "wrong place"),
        ({"tools": [toolset(default_config={"blocked_domains": ["example.com"]})]}, "wrong place"),
        ({"tools": [toolset(default_config={"enable": False})]}, "Did you mean `enabled`?"),
        ({"tools": only("WebFetch")}, "or `web_search`"),
        ({"tools": [toolset(), toolset()]}, "given twice"),
        ({"tools": [toolset({"name": "bash"}, {"name": "bash"})]}, "configured twice"),
        ({"tools": [{"type": "web_fetch_20250910"}]}, "Messages API"),
        ({"tools": [{"type": "agent_toolset"}]}, f"Write `{TOOLSET}`"),
        ({"tools": "Read, Grep"}, "must be a list"),
        ({"mcpServers": []}, "Did you mean `mcp_servers`?"),
        ({"networking": {"type": "limited"}}, "belongs to an environment"),
        (servers(**{f"s{n}": URL for n in range(21)}), "the limit is 20"),
        (servers(a="mcp.example.com"), "must be a URL"),
        (servers(**{"a" * 256: URL}), "at most 255"),
        ({"mcp_servers": servers(a=URL)["mcp_servers"] * 2}, 'Two MCP servers are named "a"'),
        ({"mcp_servers": servers(a=URL)["mcp_servers"]}, 'No tool refers to the MCP server "a"'),
        ({"tools": servers(a=URL)["tools"]}, "not in `mcp_servers`"),
        (roster(), "at least one"),
        (roster("agent_1", {"type": "agent", "id": "agent_1"}), "twice"),
        (roster(*(f"agent_{n}" for n in range(21))), "the limit is 20"),
        (roster({"type": "agent"}), "`id` is missing"),
        (subagents(type="disabled", predefined_agents=["agent_1"]), "no effect"),
        (
            subagents(type="enabled", inline_agents={"type": "disabled"}),
            "needs `predefined_agents`",
        ),
        ([], "Expected a mapping"),
    ],
)
def test_invalid(value, message):
    (error,) = errors_of(value)
    assert message in error


def test_url_sources():
    given = {"user_input": {"type": "none"}, "server_tool_results": sources("except", "web_fetch")}
    read = agent(fetch={"url_sources": given}).web_fetch.url_sources
    assert read == UrlSources(False, SourceFilter(), SourceFilter("except", {"web_fetch"}))
    filters = (
        SourceFilter(),
        SourceFilter("none"),
        *(SourceFilter(x, {"a"}) for x in ("only", "except")),
    )
    admitted = [[name for name in "ab" if x.admits(name)] for x in filters]
    assert admitted == [["a", "b"], [], ["a"], ["b"]]


def test_a_sessions_agent_holds_its_delegates_whole():
    whole = {
        "type": "agent",
        "name": "b",
        "id": "agent_b",
        **fetch(allowed_domains=["example.com"]),
    }
    itself = {"type": "agent", "name": "a", "id": "agent_a", "tools": []}
    member = {"type": "enabled", "predefined_agents": [whole, itself, "./c.md"]}
    multiagent = {"type": "multiagent_20261001", "subagents": member, "workflows": member}
    one = agent_from_dict({**itself, "multiagent": multiagent})
    assert one.delegates == (agent_from_dict(whole),)
    assert (one.unresolved, one.delegates_to_self, one.has_inline_agents) == (
        ("./c.md",),
        True,
        True,
    )


def test_an_update_replaces_an_array_whole_and_leaves_the_delegates():
    whole = {"type": "agent", "name": "b", **fetch(allowed_domains=["example.org"])}
    before = agent_from_dict({**fetch(allowed_domains=["example.com"]), **roster(whole)})
    after = update_agent(before, {"tools": only("web_search")})
    assert (after.web_fetch.enabled, after.web_fetch.allowed_domains) == (False, None)
    assert (after.web_search.enabled, after.delegates) == (True, before.delegates)
    assert update_agent(before, {"tools": None}) == before


def test_an_update_is_checked_against_the_array_that_it_keeps():
    before = agent_from_dict(servers(a=URL))
    with pytest.raises(InvalidFile, match="update: error: No tool refers"):
        update_agent(before, {"tools": []})
    with pytest.raises(InvalidFile, match="not in `mcp_servers`"):
        update_agent(before, {"mcp_servers": []})
    assert update_agent(before, {"tools": [], "mcp_servers": []}).mcp_servers == ()


def test_a_dict_that_holds_itself():
    value = {}
    value["metadata"] = value
    assert errors_of(value) == ["Values nest deeper than the limit of 64."]


def slots(value):
    """Each container in a document, with each of its keys."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    return [slot for key in keys for slot in [(value, key), *slots(value[key])]]


@given(st.data())
def test_a_damaged_agent_reads_the_same_from_a_file_and_from_memory(write, data):
    value = {**yaml.safe_load(EXAMPLE.replace("NO", "US")), **roster({"type": "self"}), "name": "a"}
    junk = st.sampled_from([None, True, -1, 1.5, "", "x", "127.1", [], [[]], {}, {"type": "self"}])
    container, key = data.draw(st.sampled_from(slots(value)))
    container[key] = data.draw(junk)
    path = write(yaml.safe_dump({**value, "type": "agent"}), "a.yaml")
    if errors := errors_of(value):
        with pytest.raises(InvalidFile) as invalid:
            load_agent(path)
        assert {x.message for x in invalid.value.problems} >= set(errors)
        assert all(x.line for x in invalid.value.problems)
    elif key != 0 and value["name"]:  # an entry of the roster would be followed
        assert load_agent(path)[0] == agent_from_dict(value)
