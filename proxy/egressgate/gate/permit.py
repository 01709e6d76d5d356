"""Proof that the gate has allowed, checked and logged something."""

from collections.abc import Callable

from msgspec import Struct

from egressgate.gate.clients import Client
from egressgate.rules.host import Host
from egressgate.rules.policy import Verdict


class Permit(Struct, eq=False):
    """Only its `addresses` are ever dialled. Its holder counts bytes, and hands it back once."""

    id: str
    client: Client
    host: Host
    port: int
    verdict: Verdict
    addresses: tuple[str, ...]
    started: float
    tunnel: "Permit | None"
    cut: Callable[[], None]
    """Ends the holder's connection."""
    address: str | None = None
    bytes_up: int = 0
    bytes_down: int = 0
    status: int | None = None
