"""What a file defines.

As for `ant apply`, the top-level `type` says so, or else the folder that the file is directly in,
or else the start of its name. Failing those, we go by the lock file and then by its keys.
"""

from pathlib import Path
from typing import Literal

from egressgate.files.document import Mapping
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
_FOREIGN_KEYS = ("apiVersion", "channels", "dependencies", "openapi", "services")


def named_kind(name: str | None) -> Kind | None:
    return _TYPES.get(name)


def kind_by_path(path: Path) -> Kind | None:
    by_name = (kind for kind in KINDS if path.name.lower().startswith(kind))
    return _FOLDERS.get(path.absolute().parent.name) or next(by_name, None)


def kind_by_keys(node: Mapping) -> Kind | None:
    config = node.get("config")
    if node.has("environment_id"):
        return "deployment" if node.has("name", "schedule") else "session"
    if node.has("model", "mcp_servers", "multiagent") or _has_toolset(node):
        return "agent"
    if node.has("networking", "allow_package_managers") or (node.has("type") and node.has(*FIELDS)):
        return "environment"
    if isinstance(config, Mapping) and _is_config(config):
        return "environment"
    return "vault" if node.has("credentials", "auth") else None


def _is_config(config: Mapping) -> bool:
    return config.has("networking", *FIELDS) or named_kind(config.text("type")) == "environment"


def is_foreign(node: Mapping) -> bool:
    """Whether another program's file has merely got a name like ours."""
    return node.has(*_FOREIGN_KEYS) and not node.has("config", "networking", "environment_id")


def with_article(kind: Kind) -> str:
    return f"an {kind}" if kind in ("agent", "environment") else f"a {kind}"


def _has_toolset(node: Mapping) -> bool:
    tools = getattr(node.get("tools"), "items", ())
    return any(isinstance(tool, Mapping) and tool.has("type") for tool in tools)
