"""The keys and values that the readers know are those of the `anthropic` SDK's types."""

from typing import get_args, get_type_hints

import pytest
from anthropic.types import beta

from egressgate.files import agent_definition, session, tools, web_tool
from egressgate.files.agent import agent_from_dict
from egressgate.rules.agent import SourceFilter


def fields(name):
    shape = getattr(beta, name, None) or getattr(beta, f"BetaManagedAgents{name}")
    return getattr(shape, "model_fields", shape.__annotations__)


def literals(union, key):
    return {get_args(get_type_hints(member)[key])[0] for member in get_args(union)}


@pytest.mark.parametrize(
    ("name", "keys"),
    {
        "AgentToolset20260401Params": tools.TOOLSET_KEYS,
        "AgentToolsetDefaultConfigParams": tools.DEFAULT_KEYS,
        "MCPToolsetParams": (*tools.TOOLSET_KEYS, "mcp_server_name"),
        "URLMCPServerParams": tools.SERVER_KEYS,
        "BashToolConfigParams": web_tool.CONFIG_KEYS,
        "WebFetchToolConfigParams": web_tool.CONFIG_KEYS + web_tool.WEB_KEYS["web_fetch"],
        "WebFetchToolConfig": web_tool.CONFIG_KEYS + web_tool.WEB_KEYS["web_fetch"],
        "WebSearchToolConfigParams": web_tool.CONFIG_KEYS + web_tool.WEB_KEYS["web_search"],
        "WebSearchToolConfig": web_tool.CONFIG_KEYS + web_tool.WEB_KEYS["web_search"],
        "UserLocationParam": ("type", *web_tool.LOCATION_KEYS),
        "WebFetchURLSourcesParams": web_tool.SOURCE_KEYS,
        "MultiagentCoordinatorParams": agent_definition.MULTIAGENT_KEYS["coordinator"],
        "Multiagent20261001Params": agent_definition.MULTIAGENT_KEYS["multiagent_20261001"],
        "MultiagentSubagentsEnabledParams": agent_definition.MEMBER_KEYS,
        "MultiagentWorkflowsEnabledParams": agent_definition.MEMBER_KEYS,
        "AgentParams": agent_definition.REFERENCE_KEYS,
        "AgentWithOverridesParams": session.OVERRIDE_KEYS,
    }.items(),
)
def test_keys(name, keys):
    assert fields(name).keys() == set(keys)


def test_the_keys_of_whole_resources():
    assert fields("AgentCreateParams").keys() >= set(agent_definition.AGENT_KEYS)
    assert fields("SessionCreateParams").keys() >= set(session.SESSION_KEYS)
    assert fields("DeploymentCreateParams").keys() >= set(session.SESSION_KEYS)


def test_values():
    assert literals(beta.agent_create_params.Tool, "type") == set(tools.TOOL_TYPES)
    assert literals(beta.BetaManagedAgentsAgentToolConfigParams, "name") == set(tools.BUILT_IN)
    assert literals(beta.BetaManagedAgentsMultiagentParams, "type") == set(
        agent_definition.MULTIAGENT_KEYS
    )
    assert literals(beta.BetaManagedAgentsWebFetchURLSourceToolFilterParam, "type") == set(
        get_args(get_type_hints(SourceFilter)["type"])
    )


def test_a_response_that_the_sdk_has_validated():
    switch = {"enabled": True, "permission_policy": {"type": "always_allow"}}
    fetch = {"name": "web_fetch", "type": "web_fetch", "allowed_domains": ["example.com"]}
    fetch["url_sources"] = {"user_input": {"type": "none"}}
    toolset = {"type": tools.TOOLSET, "default_config": switch, "configs": [fetch | switch]}
    common = {"type": "agent", "version": 1, "model": {"id": "claude-opus-5-5"}, "skills": []}
    common |= {"execution_identity": {"type": "service_account"}, "mcp_servers": []}
    helper = {**common, "id": "agent_2", "name": "helper", "tools": [toolset]}
    roster = {"type": "coordinator", "agents": [helper]}
    model = beta.BetaManagedAgentsSessionAgent.model_validate(
        {**common, "id": "agent_1", "name": "lead", "tools": [], "multiagent": roster}
    )
    (delegate,) = agent_from_dict(model).delegates
    assert list(map(str, delegate.web_fetch.allowed_domains)) == ["example.com"]
    assert not delegate.web_fetch.url_sources.user_input
