"""Agents as the API spells them, in few words."""

from egressgate.files.agent import agent_from_dict
from egressgate.files.problems import InvalidFile

TOOLSET = "agent_toolset_20260401"


def toolset(*configs, **more):
    return {"type": TOOLSET, "configs": list(configs), **more}


def only(name, **config):
    """`tools` in which this is the one built-in tool."""
    return [toolset({"name": name, "enabled": True, **config}, default_config={"enabled": False})]


def servers(**urls):
    """`mcp_servers`, and the `tools` that refer to them."""
    return {
        "mcp_servers": [{"type": "url", "name": name, "url": url} for name, url in urls.items()],
        "tools": [{"type": "mcp_toolset", "mcp_server_name": name} for name in urls],
    }


def agent(name="agent", fetch=None, search=None):
    configs = {"name": "web_fetch", **(fetch or {})}, {"name": "web_search", **(search or {})}
    return agent_from_dict({"name": name, "tools": [toolset(*configs)]})


def errors_of(value):
    try:
        agent_from_dict(value)
    except InvalidFile as invalid:
        return [problem.message for problem in invalid.problems]
    return []
