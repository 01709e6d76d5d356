"""What the hooks and our layers share about one client connection."""

from collections.abc import Callable
from dataclasses import dataclass

from egressgate.gate.clients import Client
from egressgate.gate.gate import Gate
from egressgate.gate.permit import Permit
from egressgate.gate.refusal import Refusal
from egressgate.wire.request import Request


@dataclass
class Session:
    """HTTP/1 handles one request at a time, so the latest is the one that a hook is about."""

    gate: Gate
    client: Client
    cut: Callable[[], None]
    turned_away: Refusal | None
    """Set if the connection itself was refused, and is not counted."""
    request: Request | None = None
    permit: Permit | None = None
    tunnel: Permit | None = None
    failure: Refusal | None = None
    """What to send instead of the engine's own error page."""
    has_ended: bool = False

    def permit_for(self, address: tuple[str, int] | None) -> Permit | None:
        """The open permit, if it is for this host and port."""
        permit = self.permit
        is_open = permit and permit.id in self.gate.permits
        return permit if permit and is_open and (permit.host, permit.port) == address else None

    def fail(self, error: str) -> None:
        if self.permit and self.failure is None:
            self.failure = self.gate.fail(self.permit, error)

    def end(self, error: str | None = None) -> None:
        self.has_ended = True
        if (permit := self.permit) and permit is not self.tunnel:
            self.gate.close(permit, error if permit.status == 101 else error or "client_gone")
        if self.tunnel:
            self.gate.close(self.tunnel, error)
