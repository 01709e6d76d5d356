"""Puts a project's agents and vaults in their environments.

A session or deployment says what goes with what. Anything that none of them names is put in the one
environment that was given, if there is just one.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

from egressgate.files.agent_definition import AgentDefinition
from egressgate.files.host_list import BUILT_IN_PACKAGE_HOSTS, read_host_list
from egressgate.files.problems import Report, quote
from egressgate.files.project import Project
from egressgate.files.resources import Resource
from egressgate.files.session import SessionDefinition
from egressgate.files.tools import with_tools
from egressgate.files.vault import Vault
from egressgate.review import summary
from egressgate.review.finding import Finding, note
from egressgate.review.lists import empty_intersections, reliance_on_blocking
from egressgate.review.pairing import Pairing, Use
from egressgate.rules.agent import WEB_TOOLS, Agent
from egressgate.rules.environment import Environment
from egressgate.rules.pattern import Pattern
from egressgate.rules.place import Place
from egressgate.rules.thread import Thread, threads_of


@dataclass
class Outcome:
    """What came of one resource, besides the problems that reading it found."""

    summary: summary.Summary
    findings: list[Finding] = field(default_factory=list)
    threads: list[Thread] = field(default_factory=list)
    files: set[str] = field(default_factory=set)
    """It passes only if these do."""
    lacks_environment: bool = False


class Sessions:
    def __init__(self, project: Project, environments: list[Resource]) -> None:
        """Follows the references of every session, which may add files to the project."""
        self._project = project
        self._environments = environments
        self._only = environments[0] if len(environments) == 1 else None
        self._pairings: dict[Resource, Pairing | None] = {}
        resources = (x.definition for file in project.files for x in file.resources)
        sessions = [x for x in resources if isinstance(x, SessionDefinition)]
        self._named_agents = project.reachable(x.agent for x in sessions if x.agent)
        self._named_vaults = {project.follow(y, "vault") for x in sessions for y in x.vaults}

    def judge(self, resource: Resource) -> Outcome:
        match resource.definition:
            case Environment() as environment:
                return Outcome(summary.of_environment(environment))
            case AgentDefinition() as agent:
                return self._agent(agent)
            case SessionDefinition() as session:
                return self._session(resource, session)
            case Vault() as vault:
                return self._vault(resource, vault)

    def _agent(self, definition: AgentDefinition) -> Outcome:
        agent = self._project.agent(definition)
        if definition in self._named_agents:
            return _with_agent(Outcome(summary.of_agent(agent, None)), agent)
        outcome = Outcome(summary.of_agent(agent, self._only), lacks_environment=not self._only)
        self._pair(outcome, agent, self._only, "session")
        return outcome

    def _session(self, resource: Resource, session: SessionDefinition) -> Outcome:
        if session.is_update and session.overrides:
            return self._update(with_tools(None, session.overrides))
        project, reference, findings = self._project, session.environment, []
        environment = project.follow(reference, "environment") if reference else None
        if reference and not (environment or reference.is_path) and self._is_any_environment:
            environment = self._only
            findings.append(note(reference.place, "The one environment given stands in for it."))
        agent = project.session_agent(session)
        outcome = Outcome(summary.of_session(resource, agent, environment), findings)
        if agent is None and session.overrides:  # they can be checked without it
            agent = with_tools(None, session.overrides)
        if agent:
            use: Use = "session" if resource.kind == "session" else "deployment"
            self._pair(outcome, agent, environment, use)
        for vault in (project.follow(x, "vault") for x in session.vaults):
            if vault and environment and isinstance(vault.definition, Vault):
                outcome.files.add(vault.report.file)
                outcome.findings += self._unreachable(vault.definition, environment)
        return outcome

    def _update(self, arrays: Agent) -> Outcome:
        outcome = Outcome(summary.of_update(self._only), lacks_environment=not self._only)
        self._pair(outcome, arrays, self._only, "session")
        return outcome

    def _vault(self, resource: Resource, vault: Vault) -> Outcome:
        outcome = Outcome(summary.of_vault(vault))
        if resource in self._named_vaults:
            return outcome
        for credential, line in vault.lines.items():
            wanted = credential.environment
            if found := self._by_name.get(wanted) if wanted else self._only and [self._only]:
                alone = replace(vault, lines={credential: line})
                outcome.findings += [y for x in found for y in self._unreachable(alone, x)]
            elif wanted:
                message = f"{credential.name} was not checked: {quote(wanted)} was not given."
                outcome.findings.append(note(Place(vault.file, line), message))
            else:
                outcome.lacks_environment = True
        return outcome

    def _pair(self, outcome: Outcome, agent: Agent, environment: Resource | None, use: Use) -> None:
        _with_agent(outcome, agent)
        threads = outcome.threads
        outcome.findings += empty_intersections(threads)
        if environment:
            outcome.files.add(environment.report.file)
        if environment and (pairing := self._pairing(environment)):
            outcome.findings += [*pairing.errors(threads, use), *pairing.warnings(threads, use)]
        else:
            for member in (thread.agent for thread in threads):
                outcome.findings += [y for x in WEB_TOOLS for y in reliance_on_blocking(member, x)]

    def _pairing(self, resource: Resource) -> Pairing | None:
        if resource not in self._pairings:
            valid = _if_valid(resource)
            self._pairings[resource] = Pairing(valid, self._package_hosts) if valid else None
        return self._pairings[resource]

    def _unreachable(self, vault: Vault, resource: Resource) -> list[Finding]:
        report = Report(vault.file)
        if pairing := self._pairing(resource):
            vault.warn_of_unreachable_hosts(pairing.policy, report)
        return list(map(Finding, report.problems))

    @cached_property
    def _is_any_environment(self) -> bool:
        """Whether an unknown id could be that of the one environment given."""
        return self._only is not None and not self._project.has_id(self._only)

    @cached_property
    def _by_name(self) -> dict[str | None, list[Resource]]:
        by_name: dict[str | None, list[Resource]] = {}
        for environment in self._environments:
            by_name.setdefault(environment.name, []).append(environment)
        return by_name

    @cached_property
    def _package_hosts(self) -> tuple[Pattern, ...]:
        return read_host_list(BUILT_IN_PACKAGE_HOSTS)


def _with_agent(outcome: Outcome, agent: Agent) -> Outcome:
    outcome.threads = list(threads_of(agent))
    outcome.files.update(thread.agent.place.file for thread in outcome.threads)
    return outcome


def _if_valid(resource: Resource) -> Environment | None:
    """One with errors has lost entries, so it would yield false errors in the agents."""
    definition = resource.definition
    return (
        definition if isinstance(definition, Environment) and not resource.report.errors else None
    )
