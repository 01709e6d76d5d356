"""One agent as it is written, before the references in its `multiagent` are followed."""

from dataclasses import dataclass, field, replace

from egressgate.files.document import Mapping, Node
from egressgate.files.fields import Fields
from egressgate.files.problems import Report, quote
from egressgate.files.reference import Reference, read_long_reference, read_reference
from egressgate.files.tools import with_tools
from egressgate.rules.agent import Agent

AGENT_KEYS = ("tools", "mcp_servers", "multiagent")
MULTIAGENT_KEYS = {
    "coordinator": ("type", "agents"),
    "multiagent_20261001": ("type", "subagents", "workflows", "advisor"),
}
MEMBER_KEYS = ("type", "predefined_agents", "inline_agents")
REFERENCE_KEYS = ("type", "id", "version")
MAX_ROSTER = 20

type Entry = Reference | AgentDefinition


@dataclass(eq=False)
class AgentDefinition:
    agent: Agent
    """It has no delegates yet."""
    report: Report
    lists: dict[str, list[Entry]] = field(default_factory=dict)
    """The delegates, by the key that they are under. `self` is this very definition.

    A session's response holds whole definitions where a file holds references.
    """
    multiagent: str | None = None
    """The block's type."""
    version: str | None = None

    @property
    def roster(self) -> list[Entry]:
        return [x for entries in self.lists.values() for x in entries if x is not self]


def define_agent(fields: Fields, default_name: str | None = None) -> AgentDefinition:
    """Only what concerns the network is read, so `model` and `name` may be missing."""
    node = fields.node
    fields.check_keys(AGENT_KEYS, is_open=True)
    if node.get("archived_at"):
        fields.report.warn(fields.place("archived_at").line, "This agent is archived.")
    agent = Agent(fields.text("name") or default_name, fields.text("id"), place=fields.place())
    definition = AgentDefinition(
        with_tools(agent, fields), fields.report, version=node.text("version")
    )
    if multiagent := fields.mapping("multiagent"):
        _read_multiagent(multiagent, definition)
    return definition


def is_whole_agent(node: Mapping) -> bool:
    """Whether `{type: agent, id}` comes with the agent's definition, as in a session's response."""
    return node.has("name", "model") and node.has(*AGENT_KEYS)


def _read_multiagent(fields: Fields, owner: AgentDefinition) -> None:
    owner.multiagent = fields.choice("type", MULTIAGENT_KEYS)
    if owner.multiagent is None:
        return
    fields.check_keys(MULTIAGENT_KEYS[owner.multiagent])
    if owner.multiagent == "coordinator":
        if not _read_roster(fields, "agents", owner, "agents"):
            fields.error("agents", "A coordinator needs at least one entry in `agents`.")
        return
    for key in ("subagents", "workflows"):
        member = fields.mapping(key)
        if not _is_enabled(member):
            continue
        has_inline = _is_enabled(member and member.mapping("inline_agents"))
        if has_inline:
            owner.agent = replace(owner.agent, has_inline_agents=True)
        if member:
            member.check_keys(MEMBER_KEYS)
            if not _read_roster(member, "predefined_agents", owner, key) and not has_inline:
                member.error(None, f"Without inline agents, `{key}` needs `predefined_agents`.")


def _is_enabled(member: Fields | None) -> bool:
    """A member that is left out is enabled."""
    if member is None or member.choice("type", ("enabled", "disabled")) != "disabled":
        return True
    for key in filter(member.node.get, MEMBER_KEYS[1:]):
        member.error(key, f"`{key}` has no effect under `type: disabled`. Remove it.")
    return False


def _read_roster(fields: Fields, key: str, owner: AgentDefinition, under: str) -> bool:
    """Returns whether the list has entries."""
    items = fields.items(key, MAX_ROSTER) or []
    seen: set[str] = set()
    entries = owner.lists[under] = []
    for item in items:
        name, entry = _read_entry(item, fields, key, owner)
        if entry is owner:
            owner.agent = replace(owner.agent, delegates_to_self=True)
        if name in seen:
            fields.report.error(item.line, f"{quote(name)} is in `{key}` twice. Keep one.")
            continue
        if name:
            seen.add(name)
        if entry:
            entries.append(entry)
    return bool(items)


def _read_entry(
    item: Node, parent: Fields, key: str, owner: AgentDefinition
) -> tuple[str | None, Entry | None]:
    """What tells an entry apart from the others, and the agent that it stands for."""
    label = f"an entry of `{key}`"
    entry: Entry | None
    if not isinstance(item, Mapping):
        entry = read_reference(item, label, parent.report)
    else:
        fields = Fields(item, label, parent.report)
        kind = fields.choice("type", ("agent", "self", *(("advisor",) if key == "agents" else ())))
        if kind != "agent":
            return kind, owner if kind == "self" else None
        if is_whole_agent(item):
            entry = define_agent(fields)
        else:
            fields.check_keys(REFERENCE_KEYS)
            entry = read_long_reference(fields)
    if entry is None:
        return None, None
    name = entry.target if isinstance(entry, Reference) else entry.agent.id
    if name and name == owner.agent.id:  # the API resolves `self` to this
        return "self", owner
    return name, entry
