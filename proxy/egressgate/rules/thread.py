"""A thread of a session obeys its own agent's lists, its caller's and the session agent's."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

from egressgate.rules.agent import WEB_TOOLS, Agent, ToolName, UserLocation, WebTool
from egressgate.rules.domain import Domain, DomainSet, intersection


@dataclass(frozen=True)
class Thread:
    """`Thread((agent,))` is a session's primary thread.

    After an update of the session's agent, make the threads again from the new one. An inline
    agent, whose lists we never see, is judged by its caller's thread.
    """

    agents: tuple[Agent, ...]
    """Its own agent first, then that one's caller, and the session's agent last."""

    @property
    def agent(self) -> Agent:
        return self.agents[0]

    def start(self, agent: Agent) -> Thread:
        """The thread that this one gets by delegating to the agent."""
        return Thread((agent, *self.agents))

    @property
    def max_content_tokens(self) -> int | None:
        return next(filter(None, (x.web_fetch.max_content_tokens for x in self.agents)), None)

    @property
    def user_location(self) -> UserLocation | None:
        return next(filter(None, (x.web_search.user_location for x in self.agents)), None)

    def blocked(self, tool: ToolName) -> list[Domain]:
        return [domain for agent in self.agents for domain in agent.tool(tool).blocked_domains]

    def permitted(self, tool: ToolName) -> tuple[Domain, ...] | None:
        """What all the allow lists cover and no block list wholly does. None if there are none."""
        return self._permitted[tool]

    @cached_property
    def _permitted(self) -> dict[ToolName, tuple[Domain, ...] | None]:
        return {tool: self._intersect(tool) for tool in WEB_TOOLS}

    def _intersect(self, tool: ToolName) -> tuple[Domain, ...] | None:
        lists = [x for agent in self.agents if (x := agent.tool(tool).allowed_domains) is not None]
        if not lists:
            return None
        blocked = DomainSet(self.blocked(tool))
        return tuple(x for x in reduce(intersection, lists) if not blocked.covers(x.name, x.path))


UNLISTED_THREAD = Thread((Agent(web_fetch=WebTool(True), web_search=WebTool(True)),))
"""One that has both tools and no lists, for when the agent is not known."""


def under(session_agent: Agent) -> Thread:
    """What binds any thread of a session: its agent's lists, even with that one's tools off."""
    return Thread((session_agent,)).start(UNLISTED_THREAD.agent)


def threads_of(session_agent: Agent) -> Iterator[Thread]:
    """The primary thread, then those of the predefined agents, the nearest first."""
    waiting = deque([Thread((session_agent,))])
    while waiting:
        yield (thread := waiting.popleft())
        waiting.extend(map(thread.start, thread.agent.delegates))


def find_thread(session_agent: Agent, name: str) -> Thread | None:
    """The nearest thread whose agent has this name or id. `self` follows the session's agent."""
    named = (x for x in threads_of(session_agent) if name in (x.agent.name, x.agent.id))
    is_self = name == "self" and session_agent.delegates_to_self
    return next(named, Thread((session_agent,)) if is_self else None)
