"""What can be said of agents' lists in any environment, and what cannot be said offline."""

from collections.abc import Callable, Iterable, Iterator

from egressgate.files.problems import quote
from egressgate.review.finding import Finding, warning
from egressgate.rules.agent import WEB_TOOLS, Agent, ToolName
from egressgate.rules.domain import Domain
from egressgate.rules.thread import Thread
from egressgate.words import some


def empty_intersections(threads: Iterable[Thread]) -> Iterator[Finding]:
    for thread in threads:
        for name in WEB_TOOLS:
            tools = [agent.tool(name) for agent in thread.agents]
            has_error = any(tool.allowed_domains == () for tool in tools)
            if tools[0].enabled and thread.permitted(name) == () and not has_error:
                callers = " under ".join(quote(agent.label) for agent in thread.agents[1:])
                effect = (
                    "every call is url_not_allowed" if name == "web_fetch" else "it finds nothing"
                )
                yield warning(
                    tools[0].place,
                    f"Started by {callers}, this agent's {name} permits no domain, so {effect}. "
                    "A thread obeys its own lists and its callers' all at once.",
                )


def reliance_on_blocking(
    agent: Agent, tool: ToolName, is_open: Callable[[Domain], bool] | None = None
) -> Iterator[Finding]:
    """`is_open` says whether the sandbox reaches any of a domain, if the environment is known."""
    domains = [x for x in agent.tool(tool).blocked_domains if is_open is None or is_open(x)]
    if not (domains and agent.tool(tool).enabled):
        return
    message = f"`blocked_domains` stops only {tool}, and only for these names."
    if agent.has_bash:
        unless = "" if is_open else ", unless the environment forbids it"
        message += f" bash can still reach {some(list(map(str, domains)))}{unless}."
    yield warning(domains[0].place, f"{message} To keep data in, rely on `allowed_hosts`.")


def unknowable(agents: Iterable[Agent]) -> list[str]:
    """The questions about these agents that only the service can answer."""
    questions: dict[str, Callable[[Agent], object]] = {
        "whether Anthropic's crawler may visit a domain, and your organisation's Console lists": (
            lambda x: x.web_fetch.enabled or x.web_search.enabled
        ),
        "whether search supports the country in `user_location`": (
            lambda x: x.web_search.user_location and x.web_search.user_location.country
        ),
        "whether an MCP server answers, and accepts its credentials": lambda x: x.mcp_servers,
        "inline agents, which are defined at run time": lambda x: x.has_inline_agents,
    }
    agents = list(agents)
    return [
        f"Not checked offline: {x}."
        for x, applies in questions.items()
        if any(map(applies, agents))
    ]
