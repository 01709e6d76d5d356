"""Who asks the gate, and the proof that it has allowed, checked and logged something."""

from typing import Protocol

from msgspec import Struct

from egressgate.gate.clients import Client
from egressgate.gate.refusal import Refusal
from egressgate.rules.host import Host
from egressgate.rules.policy import Verdict
from egressgate.wire.request import Request
from egressgate.wire.secrets.keyring import Swap

type Outcome = Permit | Refusal


class Asker(Protocol):
    """One client connection, in whichever way it came in."""

    client: Client
    """The gate replaces it when a request shows a token."""
    tunnel: Permit | None
    """The CONNECT that its requests are inside of."""

    def answered(self, request: Request, outcome: Outcome) -> None:
        """Called once for each question, even if the connection has closed meanwhile."""

    def cut(self) -> None:
        """End the connection. The gate has taken its permits back."""


class Permit(Struct, eq=False):
    """Only its `addresses` are ever dialled. Its holder counts bytes, and hands it back once."""

    id: str
    holder: Asker
    host: Host
    port: int
    verdict: Verdict
    addresses: tuple[str, ...]
    started: float
    tunnel: Permit | None
    swap: Swap | None
    """Set for a request to a host that has credentials. Its head has been swapped already."""
    address: str | None = None
    bytes_up: int = 0
    bytes_down: int = 0
    status: int | None = None
