"""The listener as a mitmproxy mode, `egressgate@HOST:PORT`. Importing this registers it."""

import socket

from mitmproxy import ctx
from mitmproxy.connection import Address
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import Layer
from mitmproxy.proxy.layers.modes import HttpProxy
from mitmproxy.proxy.mode_servers import ServerInstance
from mitmproxy.proxy.mode_specs import TCP, ProxyMode

from egressgate.addon.guard import Guard
from egressgate.listener.listener import Listener


class EgressgateMode(ProxyMode):
    description = "egressgate"
    transport_protocol = TCP

    def __post_init__(self) -> None:
        if self.data:
            raise ValueError("the mode takes no arguments")


class EgressgateInstance(ServerInstance[EgressgateMode]):
    _listener: Listener | None = None
    _address: Address

    @property
    def is_running(self) -> bool:
        return self._listener is not None

    @property
    def listen_addrs(self) -> tuple[Address, ...]:
        return (self._address,) if self._listener else ()

    def make_top_layer(self, context: Context) -> Layer:
        return HttpProxy(context)

    async def _start(self) -> None:
        guard: Guard | None = ctx.master.addons.get(Guard.name)
        if not (guard and guard.service):
            raise RuntimeError("The egressgate mode does not listen without the gate.")
        host = self.mode.listen_host()
        sock = socket.create_server(
            (host, self.mode.listen_port()),
            family=socket.AF_INET6 if ":" in host else socket.AF_INET,
            dualstack_ipv6=host == "::",
            backlog=65535,  # the kernel lowers it to its own limit
        )
        self._address = sock.getsockname()[:2]
        self._listener = Listener(sock, guard.service, guard.dialer)

    async def _stop(self) -> None:
        if self._listener:
            self._listener.stop_accepting()
            self._listener = None
