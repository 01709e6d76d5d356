"""What a file defines.

As for `ant apply`, the top-level `type` says so, or else the folder that the file is directly in,
or else the start of its name. Failing those, we go by the lock file and then by its keys.
"""

import re
from pathlib import Path
from typing import Literal

from egressgate.files.document import Mapping, Node, Sequence
from egressgate.files.networking import FIELDS

type Kind = Literal["environment", "agent", "session", "deployment", "vault", "other"]

KINDS: tuple[Kind, ...] = ("environment", "agent", "session", "deployment", "vault")
LISTS: dict[str, Kind | None] = {"data": None, **{f"{kind}s": kind for kind in KINDS[:-1]}}

_OTHERS = ("memory_store", "skill")
_TYPES: dict[str | None, Kind] = {
    **{kind: kind for kind in KINDS},
    **dict.fromkeys(("cloud", "self_hosted", "limited", "unrestricted"), "environment"),
    **dict.fromkeys(_OTHERS, "other"),
}
_FOLDERS = {f"{name}s": _TYPES[name] for name in (*KINDS, *_OTHERS)}
# Kubernetes has deployment.yaml too, conda has environment.yml, and so on.
_FOREIGN_KEYS = (
    "apiVersion",
    "channels",
    "dependencies",
    "messages",
    "openapi",
    "properties",
    "services",
)
_EVENT = re.compile(r"(?:user|agent|session|span|system)\.[a-z_.]+")
_WEAK_SIGNS = {
    "environment": ("name", "config"),
    "agent": ("name", "tools"),
    "session": ("agent",),
    "deployment": ("agent",),
}


def named_kind(name: str | None) -> Kind | None:
    return _TYPES.get(name)


def kind_by_path(path: Path) -> Kind | None:
    by_name = (kind for kind in KINDS if path.name.lower().startswith(kind))
    return _FOLDERS.get(path.absolute().parent.name) or next(by_name, None)


def kind_by_keys(node: Mapping) -> Kind | None:
    if node.has("environment_id"):
        return "deployment" if node.has("name", "schedule") else "session"
    if is_update(node):
        return "session"
    if node.has("model", "mcp_servers", "multiagent") or _tool_types(node):
        return "agent"
    if node.has("networking") or _holds_rules(node) or _holds_rules(node.get("config")):
        return "environment"
    return "vault" if node.has("credentials", "auth") else None


def is_foreign(node: Mapping) -> bool:
    """Whether another program's file has merely got a name like ours."""
    return node.has(*_FOREIGN_KEYS) and not node.has("config", "environment_id")


def is_event(node: Node) -> bool:
    return isinstance(node, Mapping) and bool(_EVENT.fullmatch(node.text("type") or ""))


def is_update(node: Mapping) -> bool:
    """A request to update a session, which names neither its agent nor its environment."""
    agent = node.get("agent")
    if not isinstance(agent, Mapping) or node.has("environment_id"):
        return False
    return agent.has("tools", "mcp_servers") and not agent.has("type", "id", "name", "model")


def could_be(kind: Kind, node: Mapping) -> bool:
    """Whether a file that is named like one of this kind has any of its keys."""
    return bool(kind_by_keys(node)) or node.has(*_WEAK_SIGNS.get(kind, ()))


def is_surely(kind: Kind, node: Mapping) -> bool:
    """Other programs have a `model` or `networking` too, so with no other sign we want more."""
    if kind == "agent":
        has_toolset = any("toolset" in name for name in _tool_types(node))
        is_claude = node.has("name") and (node.text("model") or "").startswith("claude")
        return has_toolset or is_claude or node.has("multiagent")
    if kind == "environment":
        blocks = (node.get("config"), node.get("networking"))
        return any(map(_holds_rules, blocks)) or (node.has("type") and node.has(*FIELDS))
    if is_update(node) and isinstance(agent := node.get("agent"), Mapping):
        return is_surely("agent", agent) or isinstance(agent.get("mcp_servers"), Sequence)
    return kind == "vault" or node.has("agent")


def with_article(kind: Kind) -> str:
    return f"an {kind}" if kind in ("agent", "environment") else f"a {kind}"


def _holds_rules(node: Node | None) -> bool:
    return isinstance(node, Mapping) and (
        node.has("networking", *FIELDS) or named_kind(node.text("type")) == "environment"
    )


def _tool_types(node: Mapping) -> list[str]:
    tools = node.get("tools")
    entries = tools.items if isinstance(tools, Sequence) else []
    return [name for x in entries if isinstance(x, Mapping) and (name := x.text("type"))]
