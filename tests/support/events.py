"""A session's events and agents, as the API writes them. `test_sdk.py` holds them to its types."""

import itertools
from datetime import UTC, datetime, timedelta

START = datetime(2027, 1, 2, 10, tzinfo=UTC)

_numbers = itertools.count(1)


def event(kind, **fields):
    number = next(_numbers)
    time = f"{START + timedelta(seconds=number):%Y-%m-%dT%H:%M:%S}Z"
    return {"id": f"sevt_{number}", "type": kind, "processed_at": time, **fields}


def text(words):
    return {"type": "text", "text": words}


def page(words):
    source = {"type": "text", "media_type": "text/plain", "data": words}
    return {"type": "document", "source": source}


def pdf(data):
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    return {"type": "document", "source": source}


def hit(url, snippet="A snippet."):
    rest = {"title": "A page", "content": [text(snippet)], "citations": {"enabled": True}}
    return {"type": "search_result", "source": url, **rest}


def said(words, *attached):
    return [event("user.message", content=[text(words), *attached])]


def outcome(description, rubric="Be right."):
    rubric = {"type": "text", "content": rubric}
    return [event("user.define_outcome", description=description, rubric=rubric, outcome_id="o")]


def _call(use, result, key, content, is_error):
    return [use, event(result, **{key: use["id"]}, content=list(content), is_error=is_error)]


def tool(name, given, *content, is_error=False, **fields):
    use = event("agent.tool_use", name=name, input=given, **fields)
    return _call(use, "agent.tool_result", "tool_use_id", content, is_error)


def custom(name, *content, given=None, is_error=False, **fields):
    use = event("agent.custom_tool_use", name=name, input=given or {}, **fields)
    return _call(use, "user.custom_tool_result", "custom_tool_use_id", content, is_error)


def mcp(server, *content, is_error=False, **fields):
    use = event("agent.mcp_tool_use", name="list", mcp_server_name=server, input={}, **fields)
    return _call(use, "agent.mcp_tool_result", "mcp_tool_use_id", content, is_error)


def fetched(url, words="A page.", **fields):
    return tool("web_fetch", {"url": url}, page(words), **fields)


def failed(url, code="url_not_allowed", **fields):
    return tool("web_fetch", {"url": url}, text(f"Error: {code}"), is_error=True, **fields)


def searched(*urls):
    return tool("web_search", {"query": "q"}, *map(hit, urls))


def started(thread, name):
    return [event("session.thread_created", session_thread_id=thread, agent_name=name)]


def sent(thread, name, words):
    to = {"to_session_thread_id": thread, "to_agent_name": name}
    return [event("agent.thread_message_sent", content=[text(words)], **to)]


def received(thread, name, words):
    sender = {"from_session_thread_id": thread, "from_agent_name": name}
    return [event("agent.thread_message_received", content=[text(words)], **sender)]


def error(kind, message, **fields):
    details = {"type": kind, "message": message, "retry_status": {"type": "terminal"}, **fields}
    return [event("session.error", error=details)]


def updated(definition):
    return [event("session.updated", agent=definition)]


def agent(name="lead", *, fetch=None, search=None, servers=None, custom=(), delegates=()):
    always = {"enabled": True, "permission_policy": {"type": "always_allow"}}
    configs = [
        {"name": tool, "type": tool, **always, **(lists or {})}
        for tool, lists in (("web_fetch", fetch), ("web_search", search))
    ]
    tools = [{"type": "agent_toolset_20260401", "default_config": always, "configs": configs}]
    for server in servers or ():
        toolset = {"mcp_server_name": server, "default_config": always, "configs": []}
        tools.append({"type": "mcp_toolset", **toolset})
    schema = {"description": "A tool.", "input_schema": {"type": "object"}}
    tools += [{"type": "custom", "name": x, **schema} for x in custom]
    return {
        "type": "agent",
        "id": f"agent_{name}",
        "name": name,
        "version": 1,
        "model": {"id": "claude-sonnet-4-5"},
        "execution_identity": {"type": "service_account"},
        "skills": [],
        "tools": tools,
        "mcp_servers": [{"type": "url", "name": x, "url": y} for x, y in (servers or {}).items()],
        **({"multiagent": {"type": "coordinator", "agents": list(delegates)}} if delegates else {}),
    }
