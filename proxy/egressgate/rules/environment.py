"""The part of a Claude Managed Agents environment that concerns the network."""

from dataclasses import dataclass
from typing import Literal

from egressgate.rules.pattern import Pattern


@dataclass(frozen=True, slots=True)
class Networking:
    type: Literal["limited", "unrestricted"] = "limited"
    allowed_hosts: tuple[Pattern, ...] = ()
    allow_package_managers: bool = False
    allow_mcp_servers: bool = False  # concerns the MCP connector; opens nothing to the sandbox

    @property
    def reaches_packages(self) -> bool:
        return self.type == "unrestricted" or self.allow_package_managers

    def as_block(self) -> dict[str, object]:
        """The block as the API spells it, less the switches that are off."""
        if self.type == "unrestricted":
            return {"type": self.type}
        switches = ("allow_package_managers", "allow_mcp_servers")
        on = {name: True for name in switches if getattr(self, name)}
        return {"type": self.type, "allowed_hosts": list(self.allowed_hosts), **on}


@dataclass(frozen=True, slots=True)
class Environment:
    name: str | None = None
    networking: Networking | None = None
    self_hosted: bool = False
    has_packages: bool = False
