"""Agents for the rules: from a file, from the API's own objects, and after an update."""

from dataclasses import replace
from pathlib import Path

from egressgate.files.agent_definition import AGENT_KEYS, AgentDefinition, define_agent
from egressgate.files.document import Mapping, from_value
from egressgate.files.fields import Fields
from egressgate.files.kinds import Kind
from egressgate.files.problems import InvalidFile, Problem, Report, UnreadableFile
from egressgate.files.project import Project
from egressgate.files.session import SessionDefinition
from egressgate.files.tools import with_tools
from egressgate.rules.agent import Agent


def load_agent(path: Path) -> tuple[Agent, list[Problem]]:
    """The one agent in a file, with its delegates followed, and its warnings and notes.

    The file may be a session or a deployment, whose agent is then meant, overrides included. An
    id that leads to no file is left in `Agent.unresolved`. Raises `InvalidFile`.
    """
    agent, _, problems = load_agent_and_kind(path)
    return agent, problems


def load_agent_and_kind(path: Path) -> tuple[Agent, Kind, list[Problem]]:
    """As `load_agent`, with the kind of resource that gave the agent."""
    project = Project()
    file = project.read(path, "agent")
    if file.is_unreadable:
        raise UnreadableFile(file.report.errors)
    agent = None
    found = [x for x in file.resources if x.kind in ("agent", "session", "deployment")]
    match [x.definition for x in found]:
        case [AgentDefinition() as definition]:
            agent = project.agent(definition)
        case [SessionDefinition() as session]:
            agent = project.session_agent(session)
            if agent is None:
                file.report.error(None, "Its agent cannot be found. Give the agent's own file.")
        case _ if not file.report.errors:
            file.report.error(None, f"Expected one agent, and the file defines {len(found):,}.")

    used = (x.report for y in project.files for x in y.resources if x.kind != "environment")
    reports = [*(x.report for x in project.files), *used, *project.other_reports]
    problems = [problem for report in reports for problem in report.problems]
    errors = [problem for problem in problems if problem.severity == "error"]
    if errors or agent is None:
        raise InvalidFile(errors)
    return agent, found[0].kind, problems


def agent_from_dict(value: object, source: str = "agent") -> Agent:
    """An agent as the API takes or gives it: a dict, or an SDK model such as `session.agent`.

    A session's agent holds its delegates whole. Any that are only referred to are left in
    `Agent.unresolved`, and no file is read. Raises `InvalidFile`, with `source` as the file.
    """
    fields = _fields(value, source)
    definition = define_agent(fields)
    fields.report.raise_errors()
    return _with_whole_delegates(definition)


def update_agent(agent: Agent, update: object, source: str = "update") -> Agent:
    """Apply `{tools?, mcp_servers?}`, as a session's update or overrides do.

    An array that is given replaces the old one whole. The delegates keep their own. Raises
    `InvalidFile`, with `source` as the file.
    """
    fields = _fields(update, source)
    fields.check_keys(AGENT_KEYS, is_open=True)
    updated = with_tools(agent, fields)
    fields.report.raise_errors()
    return updated


def _fields(value: object, source: str) -> Fields:
    report = Report(source)
    node = from_value(value, report)
    if not isinstance(node, Mapping):
        raise report.fatal(None, "Expected a mapping, such as `{tools: [...]}`.")
    if node.has("agent"):  # its lists would be passed over in silence
        raise report.fatal(None, "This holds an agent, as a session does. Give just its `agent`.")
    return Fields(node, "the agent", report)


def _with_whole_delegates(definition: AgentDefinition) -> Agent:
    whole = [x for x in definition.roster if isinstance(x, AgentDefinition)]
    others = [x.target for x in definition.roster if not isinstance(x, AgentDefinition)]
    return replace(
        definition.agent,
        delegates=tuple({x.agent.id or x: _with_whole_delegates(x) for x in whole}.values()),
        unresolved=tuple(dict.fromkeys(others)),
    )
