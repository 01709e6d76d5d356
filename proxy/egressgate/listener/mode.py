"""The listener as a mitmproxy mode, `egressgate`. Importing this registers it."""

from mitmproxy import ctx
from mitmproxy.connection import Address
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import Layer
from mitmproxy.proxy.layers.modes import HttpProxy
from mitmproxy.proxy.mode_servers import ServerInstance
from mitmproxy.proxy.mode_specs import TCP, ProxyMode

from egressgate.addon.guard import Guard
from egressgate.addon.handover import Handover
from egressgate.listener.listener import Entrance, Listener


class EgressgateMode(ProxyMode):
    description = "egressgate"
    transport_protocol = TCP

    def __post_init__(self) -> None:
        if self.data:
            raise ValueError("the mode takes no arguments")


class EgressgateInstance(ServerInstance[EgressgateMode]):
    entrances: list[Entrance]
    """To be set before it starts. They may have been opened by another process."""
    listener: Listener | None = None

    @property
    def is_running(self) -> bool:
        return self.listener is not None

    @property
    def listen_addrs(self) -> tuple[Address, ...]:
        return tuple(x.sock.getsockname()[:2] for x in self.entrances) if self.listener else ()

    def make_top_layer(self, context: Context) -> Layer:
        return HttpProxy(context)

    async def _start(self) -> None:
        guard: Guard | None = ctx.master.addons.get(Guard.name)
        if not (guard and guard.service):
            raise RuntimeError("The egressgate mode does not listen without the gate.")
        self.listener = Listener(self.entrances, guard.service, Handover(guard, self.mode))

    async def _stop(self) -> None:
        if self.listener:
            self.listener.stop_accepting()
            self.listener = None
