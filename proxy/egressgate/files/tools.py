"""An agent's `tools` and `mcp_servers`: the two arrays that an override or an update replaces."""

from dataclasses import replace

from egressgate.files.fields import Fields
from egressgate.files.problems import quote
from egressgate.files.web_tool import CONFIG_KEYS, read_web_tool
from egressgate.rules.agent import WEB_TOOLS, Agent, McpServer, WebTool
from egressgate.rules.web import split_url

TOOLSET = "agent_toolset_20260401"
TOOL_TYPES = (TOOLSET, "mcp_toolset", "custom")
TOOLSET_KEYS = ("type", "default_config", "configs")
DEFAULT_KEYS = ("enabled", "permission_policy")
BUILT_IN = ("bash", "edit", "read", "write", "glob", "grep", *WEB_TOOLS)
SERVER_KEYS = ("type", "name", "url")
MAX_SERVERS = 20
MAX_SERVER_NAME = 255


def with_tools(agent: Agent | None, fields: Fields) -> Agent:
    """Replace whichever of the two arrays `fields` gives. None stands for an unknown agent."""
    is_whole = bool(agent or (fields.node.get("tools") and fields.node.get("mcp_servers")))
    agent, errors = agent or Agent(place=fields.place()), len(fields.report.errors)
    references: dict[str, Fields] = {}
    if fields.node.get("tools"):
        agent, references = _with_tools(agent, fields)
    if fields.node.get("mcp_servers"):
        agent = replace(agent, mcp_servers=_servers(fields))
    # After an error, an entry that was dropped would look absent.
    if is_whole and len(fields.report.errors) == errors:
        _check_pairs(agent, fields, references)
    return agent


def _with_tools(agent: Agent, fields: Fields) -> tuple[Agent, dict[str, Fields]]:
    """Also returns each `mcp_toolset` by its server's name."""
    toolset, custom, references = None, set(), {}
    for entry in fields.mappings("tools"):
        if (entry.node.text("type") or "").startswith(WEB_TOOLS):
            entry.error(
                "type",
                "This is how the Messages API declares the tool. Here it is an entry in the "
                f"`configs` of `type: {TOOLSET}`, such as `{{name: web_fetch}}`.",
            )
        elif (kind := entry.choice("type", TOOL_TYPES)) == TOOLSET:
            if toolset:
                entry.error("type", f"`{TOOLSET}` is given twice. Merge the two.")
            toolset = toolset or entry
        elif kind == "custom" and (name := entry.text("name", required=True)):
            custom.add(name)
        elif kind == "mcp_toolset":
            entry.check_keys((*TOOLSET_KEYS, "mcp_server_name"))
            if name := entry.text("mcp_server_name", required=True):
                references[name] = entry
    agent = replace(agent, custom_tools=frozenset(custom), mcp_toolsets=frozenset(references))
    return _with_toolset(agent, toolset), references


def _with_toolset(agent: Agent, toolset: Fields | None) -> Agent:
    if toolset is None:
        return replace(agent, web_fetch=WebTool(), web_search=WebTool(), has_bash=False)
    toolset.check_keys(TOOLSET_KEYS)
    default = True
    if defaults := toolset.mapping("default_config"):
        defaults.check_keys(DEFAULT_KEYS)
        default = defaults.boolean("enabled", True)

    enabled: dict[str, bool] = {}
    web = dict.fromkeys(WEB_TOOLS, WebTool(default, place=toolset.place()))
    for config in toolset.mappings("configs"):
        if not (name := config.choice("name", BUILT_IN)):
            continue
        if name in enabled:
            config.error("name", f"`{name}` is configured twice. Merge the two entries.")
        if config.node.get("type"):
            config.choice("type", (name,))
        enabled[name] = config.boolean("enabled", default)
        if name in WEB_TOOLS:
            web[name] = read_web_tool(config, name, enabled[name], agent.custom_tools)
        else:
            config.check_keys(CONFIG_KEYS)
    has_bash = enabled.get("bash", default)
    return replace(
        agent, web_fetch=web["web_fetch"], web_search=web["web_search"], has_bash=has_bash
    )


def _servers(fields: Fields) -> tuple[McpServer, ...]:
    servers: dict[str, McpServer] = {}
    for entry in fields.mappings("mcp_servers", MAX_SERVERS):
        entry.check_keys(SERVER_KEYS)
        entry.choice("type", ("url",))
        name, url = entry.text("name", required=True), entry.text("url", required=True)
        if not (name and url):
            continue
        host, _ = split_url(url)
        if host is None or not url.lower().startswith(("http://", "https://")):
            entry.error("url", "`url` must be a URL, such as https://mcp.example.com/mcp.")
        elif len(name) > MAX_SERVER_NAME:
            entry.error("name", f"An MCP server's name has at most {MAX_SERVER_NAME} characters.")
        elif name in servers:
            entry.error("name", f"Two MCP servers are named {quote(name)}. Rename one.")
        else:
            servers[name] = McpServer(name, url, host, entry.place("url"))
    return tuple(servers.values())


def _check_pairs(agent: Agent, fields: Fields, references: dict[str, Fields]) -> None:
    """Each server needs an `mcp_toolset`, and each of those its server."""
    has_servers = bool(fields.node.get("mcp_servers"))
    if not (has_servers or fields.node.get("tools")):
        return
    for server in agent.mcp_servers:
        if server.name not in agent.mcp_toolsets:
            fields.report.error(
                (server.place if has_servers else fields.place("tools")).line,
                f"No tool refers to the MCP server {quote(server.name)}. Add "
                f"`{{type: mcp_toolset, mcp_server_name: {quote(server.name)}}}` to `tools`.",
            )
    for name in sorted(agent.mcp_toolsets - {server.name for server in agent.mcp_servers}):
        entry = references.get(name)
        fields.report.error(
            (entry.place("mcp_server_name") if entry else fields.place("mcp_servers")).line,
            f"An `mcp_toolset` refers to {quote(name)}, which is not in `mcp_servers`.",
        )
