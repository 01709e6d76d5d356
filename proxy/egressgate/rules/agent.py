"""The part of a Claude Managed Agents agent that concerns the network."""

from dataclasses import dataclass, field
from typing import Literal

from egressgate.rules.domain import Domain
from egressgate.rules.host import Host
from egressgate.rules.place import NOWHERE, Place

type ToolName = Literal["web_fetch", "web_search"]

WEB_TOOLS: tuple[ToolName, ...] = ("web_fetch", "web_search")


@dataclass(frozen=True, slots=True)
class SourceFilter:
    """Which tools' results make a URL fetchable."""

    type: Literal["all", "none", "only", "except"] = "all"
    tools: frozenset[str] = frozenset()

    def admits(self, tool: str) -> bool:
        return (tool in self.tools) == (self.type in ("only", "none"))


@dataclass(frozen=True, slots=True)
class UrlSources:
    """`web_fetch.url_sources`. The default admits every source."""

    user_input: bool = True
    client_tool_results: SourceFilter = SourceFilter()
    server_tool_results: SourceFilter = SourceFilter()


@dataclass(frozen=True, slots=True)
class UserLocation:
    city: str | None = None
    region: str | None = None
    country: str | None = None
    timezone: str | None = None


@dataclass(frozen=True, slots=True)
class WebTool:
    """`web_fetch` or `web_search`. The default is that of an agent without the built-in toolset."""

    enabled: bool = False
    allowed_domains: tuple[Domain, ...] | None = None
    """None means no list, and so any domain."""
    blocked_domains: tuple[Domain, ...] = ()
    max_content_tokens: int | None = None  # web_fetch only
    url_sources: UrlSources = UrlSources()  # web_fetch only
    user_location: UserLocation | None = None  # web_search only
    place: Place = field(default=NOWHERE, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class McpServer:
    name: str
    url: str = field(repr=False)  # it may hold a key, so messages show only the host
    host: Host
    place: Place = field(default=NOWHERE, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Agent:
    """`Agent()` has no tools, like an outcome grader."""

    name: str | None = None
    id: str | None = None
    web_fetch: WebTool = WebTool()
    web_search: WebTool = WebTool()
    has_bash: bool = False
    custom_tools: frozenset[str] = frozenset()
    mcp_servers: tuple[McpServer, ...] = ()
    mcp_toolsets: frozenset[str] = frozenset()
    """The names of the servers that `tools` refers to."""
    delegates: tuple[Agent, ...] = ()
    """The predefined agents that it can start, other than itself."""
    unresolved: tuple[str, ...] = ()
    """The ids and paths of further ones, which could not be followed."""
    delegates_to_self: bool = False
    has_inline_agents: bool = False
    """Whether it can start agents that it defines on the spot."""
    place: Place = field(default=NOWHERE, compare=False, repr=False)

    @property
    def label(self) -> str:
        return self.name or self.id or "the agent"

    def tool(self, name: ToolName) -> WebTool:
        return self.web_fetch if name == "web_fetch" else self.web_search
