"""A resource that passed, in a line and in JSON."""

from typing import NamedTuple

from egressgate.files.resources import Resource
from egressgate.files.vault import Vault
from egressgate.rules.agent import WEB_TOOLS, Agent, WebTool
from egressgate.rules.environment import Environment
from egressgate.words import count


class Summary(NamedTuple):
    kind: str
    text: str
    data: dict[str, object]


def of_environment(environment: Environment) -> Summary:
    networking = environment.networking
    if environment.self_hosted:
        rules = "self-hosted"
    elif networking is None or networking.type == "unrestricted":
        rules = "unrestricted"
    else:
        rules = f"limited to {count(len(networking.allowed_hosts), 'listed host')}"
        rules += " and the package managers" if networking.allow_package_managers else ""
    data: dict[str, object] = {
        "name": environment.name,
        "type": "self_hosted" if environment.self_hosted else "cloud",
        "networking": networking and networking.as_block(),
    }
    text = f"{environment.name} is {rules}" if environment.name else rules
    return Summary("environment", text, data)


def of_agent(agent: Agent, environment: Resource | None) -> Summary:
    parts = [_tool_text(x, agent.tool(x)) for x in WEB_TOOLS if agent.tool(x).enabled]
    parts = parts or ["no web tools"]
    if agent.mcp_servers:
        parts.append(count(len(agent.mcp_servers), "MCP server"))
    if delegates := len(agent.delegates) + len(agent.unresolved):
        parts.append(count(delegates, "delegate"))
    where = f" in {_label(environment)}" if environment else ""
    data: dict[str, object] = {
        "name": agent.name,
        "environment": _label(environment),
        **{name: _tool_data(agent.tool(name)) for name in WEB_TOOLS},
        "mcp_servers": [{"name": x.name, "host": x.host} for x in agent.mcp_servers],
        "delegates": [x.label for x in agent.delegates],
    }
    return Summary("agent", f"{agent.label}{where} has {', '.join(parts)}", data)


def of_session(session: Resource, agent: Agent | None, environment: Resource | None) -> Summary:
    who = agent.label if agent else "an agent that was not checked"
    where = _label(environment) or "an environment that was not checked"
    data: dict[str, object] = {
        "name": session.name,
        "agent": agent and agent.label,
        "environment": _label(environment),
    }
    return Summary(
        session.kind, f"{session.name or f'the {session.kind}'} runs {who} in {where}", data
    )


def of_update(environment: Resource | None) -> Summary:
    where = f" in {_label(environment)}" if environment else ""
    data: dict[str, object] = {"name": None, "agent": None, "environment": _label(environment)}
    return Summary("session", f"an update of a session{where}", data)


def of_vault(vault: Vault) -> Summary:
    names = [credential.name for credential in vault.credentials]
    return Summary(
        "vault", f"the vault has {count(len(names), 'credential')}", {"credentials": names}
    )


def _label(environment: Resource | None) -> str | None:
    return (environment.name or environment.report.file) if environment else None


def _tool_text(name: str, tool: WebTool) -> str:
    if tool.allowed_domains:
        return f"{name} for {count(len(tool.allowed_domains), 'domain')}"
    blocked = len(tool.blocked_domains)
    return f"{name} less {count(blocked, 'domain')}" if blocked else name


def _tool_data(tool: WebTool) -> dict[str, object]:
    return {
        "enabled": tool.enabled,
        "allowed_domains": list(map(str, tool.allowed_domains or ())) or None,
        "blocked_domains": list(map(str, tool.blocked_domains)) or None,
    }
