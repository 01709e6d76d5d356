"""What an agent's lists and servers come to under an environment's `allowed_hosts`."""

from collections.abc import Iterator
from functools import cached_property

from egressgate.rules.agent import WEB_TOOLS, Agent, McpServer, ToolName
from egressgate.rules.domain import Domain, DomainSet, and_above
from egressgate.rules.pattern import Pattern, base_of
from egressgate.rules.thread import Thread
from egressgate.rules.web import WebRules


class Reach:
    def __init__(self, rules: WebRules) -> None:
        self.rules = rules
        self.entries = rules.networking.allowed_hosts if rules.networking else ()

    def uncovered_domains(self, agent: Agent) -> Iterator[tuple[ToolName, Domain]]:
        """Each is a 400 when a session is created or updated. A deployment's run skips this."""
        for name in WEB_TOOLS:
            if (tool := agent.tool(name)).enabled:
                yield from ((name, x) for x in tool.allowed_domains or () if not self.covers(x))

    def blocked_servers(self, agent: Agent) -> list[McpServer]:
        """Each is a 400 for a session, and fails a deployment's run."""
        return [server for server in agent.mcp_servers if not self.rules.mcp(server.url)]

    def covers(self, domain: Domain) -> bool:
        """For this check alone, `*.example.com` covers `example.com`. It opens nothing more."""
        return self.opens_host(domain) or f"*.{domain.name}" in self.rules.listed

    def opens_host(self, domain: Domain) -> bool:
        return not self.rules.is_limited or self.rules.listed.match(domain.name) is not None

    def opens_subdomains(self, domain: Domain) -> bool:
        """Whether all of them are open."""
        wildcards = (f"*.{name}" in self.rules.listed for name in and_above(domain.name))
        return not self.rules.is_limited or any(wildcards)

    def opens_any(self, domain: Domain) -> bool:
        return self.opens_host(domain) or domain.name in self._entries_within

    def returns_nothing(self, thread: Thread, tool: ToolName) -> bool:
        """Whether the thread's lists and the environment leave the tool no host at all."""
        permitted = thread.permitted(tool)
        if permitted is None:
            entries = iter(self.entries)
        elif any(map(self.opens_host, permitted)):
            return False
        else:
            entries = (y for x in permitted for y in self._entries_within.get(x.name, ()))
        if not self.rules.is_limited:
            return permitted is not None
        blocked = DomainSet(thread.blocked(tool))
        # Under a wildcard, only a block on its whole domain leaves no host.
        return all(blocked.covers(base_of(entry)) for entry in entries)

    @cached_property
    def _entries_within(self) -> dict[str, list[Pattern]]:
        index: dict[str, list[Pattern]] = {}
        for entry in self.entries:
            for name in and_above(base_of(entry)):
                index.setdefault(name, []).append(entry)
        return index
