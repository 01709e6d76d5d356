"""An agent in an environment: what the API rejects, and what it accepts but few people mean."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal

from egressgate.files.problems import Problem, quote
from egressgate.review.finding import Finding, warning
from egressgate.review.lists import reliance_on_blocking
from egressgate.rules.agent import WEB_TOOLS, Agent, ToolName
from egressgate.rules.domain import Domain, DomainSet
from egressgate.rules.environment import Environment, Networking
from egressgate.rules.pattern import Pattern, base_of
from egressgate.rules.place import Place
from egressgate.rules.policy import Policy
from egressgate.rules.reach import Reach
from egressgate.rules.thread import Thread
from egressgate.rules.web import WebRules, mcp_blocked_message
from egressgate.words import some

type Use = Literal["session", "deployment"]


class Pairing:
    """One environment, ready for any number of agents. Findings point into the agents' files."""

    def __init__(self, environment: Environment, package_hosts: tuple[Pattern, ...]) -> None:
        self._environment = environment
        self._reach = Reach(WebRules(environment.networking))
        networking = environment.networking or Networking("unrestricted")
        self.policy = Policy(networking, environment.name, package_hosts)
        self._name = (
            f"environment {quote(environment.name)}" if environment.name else "the environment"
        )

    def errors(self, threads: Iterable[Thread], use: Use) -> Iterator[Finding]:
        for thread in threads:
            if use == "session":
                for tool, domain in self._reach.uncovered_domains(thread.agent):
                    yield self._uncovered(tool, domain)
            if servers := self._reach.blocked_servers(thread.agent):
                message = mcp_blocked_message((x.name, x.host) for x in servers)
                if use == "session":
                    text = f"{message} No session starts in {self._name}."
                    yield Finding(Problem(*servers[0].place, "error", text), rejection=message)
                else:
                    text = f"{message} Runs in {self._name} fail with mcp_egress_blocked_error."
                    yield Finding(Problem(*servers[0].place, "error", text), failure=message)

    def warnings(self, threads: Iterable[Thread], use: Use) -> Iterator[Finding]:
        for thread in threads:
            agent = thread.agent
            tools = [x for x in WEB_TOOLS if agent.tool(x).enabled and thread.permitted(x) != ()]
            if self._environment.self_hosted:
                yield from self._past_the_firewall(agent, tools)
            for tool in tools:
                yield from reliance_on_blocking(agent, tool, self._reach.opens_any)
            if self._reach.rules.is_limited:
                if use == "session":  # an error says it better
                    rejected = {tool for tool, _ in self._reach.uncovered_domains(agent)}
                    tools = [tool for tool in tools if tool not in rejected]
                yield from self._limited(thread, tools, use)

    def _uncovered(self, tool: ToolName, domain: Domain) -> Finding:
        message = (
            f'{tool}: allowed_domains entry "{domain}" is not covered by the allowed_hosts of '
            f"{self._name}."
        )
        fix = f'Add "{domain.name}" there, which opens it to the sandbox too, or remove it here.'
        parent = domain.name.partition(".")[2]
        if domain.name in map(base_of, self._closed_package_hosts):
            fix = f"`allow_package_managers` opens nothing to the web tools. {fix}"
        elif parent in self._reach.rules.listed:
            fix = f'In allowed_hosts, "{parent}" matches only itself. {fix}'
        return Finding(Problem(*domain.place, "error", f"{message} {fix}"), rejection=message)

    def _limited(self, thread: Thread, tools: list[ToolName], use: Use) -> Iterator[Finding]:
        agent = thread.agent
        idle = [tool for tool in tools if self._reach.returns_nothing(thread, tool)]
        for place, group in _by_place(agent, idle):
            names = " and ".join(group)
            yield warning(place, f"{names} will return nothing{self._why_nothing(use)}")
        for tool in tools:
            for domain in agent.tool(tool).allowed_domains or ():
                if tool not in idle and (message := self._cut_off(tool, domain)):
                    yield warning(domain.place, message)
        wanted = {tool: self._wanted_package_hosts(thread, tool) for tool in tools}
        for place, group in _by_place(agent, [tool for tool in tools if wanted[tool]]):
            names, hosts = " and ".join(group), sorted({y for x in group for y in wanted[x]})
            yield warning(
                place,
                f"{names} cannot reach package hosts ({some(hosts, 2)}), which "
                f"`allow_package_managers` opens only to the sandbox. List any that it needs in "
                f"the allowed_hosts of {self._name}.",
            )

    def _why_nothing(self, use: Use) -> str:
        if not self._reach.entries:
            return (
                f", as {self._name} lists no host, and `allowed_hosts` binds the web tools too. "
                "List some, or set `enabled: false`."
            )
        skipped = " A deployment's runs skip the check that would say so." * (use == "deployment")
        return f", as its lists permit no host in the allowed_hosts of {self._name}.{skipped}"

    def _cut_off(self, tool: ToolName, domain: Domain) -> str | None:
        reach, name = self._reach, domain.name
        if not reach.covers(domain):
            lost = f"{name} itself" if reach.opens_any(domain) else name
            return (
                f"{tool} gets nothing from {lost}, which {self._name} does not list. "
                "A session would be rejected for this; a deployment's runs skip the check."
            )
        if not reach.opens_host(domain):
            return (
                f'{tool} gets nothing from {name} itself: "*.{name}" in {self._name} passes the '
                f'API\'s check, but covers subdomains only. Add "{name}" to allowed_hosts.'
            )
        if not reach.opens_subdomains(domain):
            return (
                f"{tool} permits the subdomains of {name}, but {self._name} cuts off those that it "
                f'does not list. If they are wanted, add "*.{name}" to allowed_hosts.'
            )
        return None

    def _wanted_package_hosts(self, thread: Thread, tool: ToolName) -> list[Pattern]:
        """Those that the sandbox reaches and a tool's own lists permit, but the tool cannot get."""
        hosts = self._closed_package_hosts
        if not hosts:
            return []
        permitted = thread.permitted(tool)
        allowed, blocked = DomainSet(permitted or ()), DomainSet(thread.blocked(tool))
        return [
            x for x in hosts if (permitted is None or allowed.covers(x)) and not blocked.covers(x)
        ]

    @cached_property
    def _closed_package_hosts(self) -> list[Pattern]:
        policy = self.policy
        hosts = policy.package_hosts if policy.networking.allow_package_managers else ()
        return [host for host in hosts if not self._reach.rules.listed.match(base_of(host))]

    def _past_the_firewall(self, agent: Agent, tools: list[ToolName]) -> Iterator[Finding]:
        why = f"from Anthropic's servers, so no firewall around {self._name}, which is self-hosted,"
        for place, group in _by_place(agent, tools):
            names = " and ".join(group)
            yield warning(place, f"{names} will connect {why} applies. Only the lists here do.")
        for server in agent.mcp_servers:
            yield warning(
                server.place, f"The MCP server {quote(server.name)} is reached {why} applies."
            )


def _by_place(agent: Agent, tools: list[ToolName]) -> Iterable[tuple[Place, list[ToolName]]]:
    """Tools that one line enables share a message."""
    groups: dict[Place, list[ToolName]] = {}
    for tool in tools:
        groups.setdefault(agent.tool(tool).place, []).append(tool)
    return groups.items()
