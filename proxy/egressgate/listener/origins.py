"""The idle origin connections of one client connection. No other client ever gets them."""

from weakref import WeakKeyDictionary

from egressgate.gate.clients import Usage
from egressgate.net.stream import Stream
from egressgate.rules.host import Host

MAX_KEPT = 8
MAX_NEWEST = 64


class Origins:
    __slots__ = ("_kept",)

    def __init__(self) -> None:
        self._kept: dict[tuple[Host, int, bool], Stream] = {}

    def take(self, host: Host, port: int, tls: bool) -> Stream | None:
        return self._kept.pop((host, port, tls), None)

    def keep(self, host: Host, port: int, tls: bool, origin: Stream) -> None:
        origin.on_readable = self._drop
        origin.resume()
        self._kept[host, port, tls] = origin

    def trim(self, size: int) -> None:
        """Close all but the latest few."""
        while len(self._kept) > size:
            self._kept.pop(next(iter(self._kept))).close()

    def _drop(self, origin: Stream) -> None:
        """An idle origin has closed, or has sent what nobody asked for."""
        if origin.read() is not None:
            self._kept = {key: x for key, x in self._kept.items() if x is not origin}
            origin.close()


class Newest:
    """Each client's newest connections in opened TLS, where an origin is half of the memory.

    One that is pushed out closes its origin, if that is idle. As this happens to a connection only
    once, a client that does use them all pays one more handshake on each, and no more.
    """

    def __init__(self) -> None:
        self._by_client = WeakKeyDictionary[Usage, dict[Origins, None]]()

    def add(self, client: Usage, origins: Origins) -> None:
        newest = self._by_client.setdefault(client, {})
        newest[origins] = None
        if len(newest) > MAX_NEWEST:
            del newest[oldest := next(iter(newest))]
            oldest.trim(0)

    def discard(self, client: Usage, origins: Origins) -> None:
        self._by_client.get(client, {}).pop(origins, None)
