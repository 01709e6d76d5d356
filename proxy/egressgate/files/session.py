"""Sessions and deployments, which put an agent in an environment."""

from dataclasses import dataclass
from typing import Literal

from egressgate.files.agent_definition import (
    REFERENCE_KEYS,
    AgentDefinition,
    define_agent,
    is_whole_agent,
)
from egressgate.files.document import Mapping
from egressgate.files.fields import Fields
from egressgate.files.kinds import is_update
from egressgate.files.reference import Reference, read_long_reference, read_reference

SESSION_KEYS = ("agent", "environment_id", "vault_ids")
OVERRIDE_KEYS = (*REFERENCE_KEYS, "tools", "mcp_servers", "model", "skills", "system")


@dataclass(eq=False)
class SessionDefinition:
    """A part is None if it has an error, or if this is an update, which has only overrides."""

    agent: Reference | AgentDefinition | None
    overrides: Fields | None
    """What replaces the agent's arrays. It can be judged only together with the agent."""
    environment: Reference | None
    vaults: list[Reference]
    is_update: bool = False


def define_session(fields: Fields, kind: Literal["session", "deployment"]) -> SessionDefinition:
    report = fields.report
    fields.check_keys(SESSION_KEYS, is_open=True)
    if kind == "session" and is_update(fields.node) and (arrays := fields.mapping("agent")):
        arrays.check_keys(("tools", "mcp_servers"))
        return SessionDefinition(None, arrays, None, [], is_update=True)
    for key in ("agent", "environment_id"):
        if not fields.node.get(key):
            fields.error(key, f"`{key}` is missing from the {kind}.")
    node = fields.node.get("environment_id")
    environment = read_reference(node, "`environment_id`", report) if node else None
    vaults = (read_reference(x, "a vault", report) for x in fields.items("vault_ids") or ())
    return SessionDefinition(*_agent(fields, kind), environment, list(filter(None, vaults)))


def _agent(session: Fields, kind: str) -> tuple[Reference | AgentDefinition | None, Fields | None]:
    node = session.node.get("agent")
    if not isinstance(node, Mapping):
        return read_reference(node, "`agent`", session.report) if node else None, None
    fields = Fields(node, "`agent`", session.report)
    types = ("agent", "agent_with_overrides") if kind == "session" else ("agent",)
    match fields.choice("type", types):
        case "agent_with_overrides":
            fields.check_keys(OVERRIDE_KEYS)
            return read_long_reference(fields), fields
        case "agent" if is_whole_agent(node):
            return define_agent(fields), None
        case "agent":
            fields.check_keys(REFERENCE_KEYS)
            return read_long_reference(fields), None
    return None, None
