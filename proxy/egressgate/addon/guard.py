"""The addon itself: the hooks, with the life of the gate behind them."""

import asyncio
import math
from contextlib import ExitStack

from mitmproxy import connection, ctx, exceptions
from mitmproxy.proxy.mode_specs import ProxyMode, RegularMode

from egressgate.addon.compat import dial, http2
from egressgate.addon.hooks import Hooks
from egressgate.files.memory import memory_file
from egressgate.gate.keeper import Keeper
from egressgate.gate.service import Service
from egressgate.settings import CannotRun

# mitmproxy's options that would undo the guard, and why.
_FORBIDDEN = {
    "emudhra": "it signs with a third party's compromised key",
    "emudhra_old": "it signs with a third party's compromised key",
    "proxyauth": "it never sees Proxy-Authorization; use egress_token_key or egress_allow_client",
    "ssl_insecure": "origins are always verified; add roots with egress_upstream_ca",
}


class Guard(Hooks):
    name = "egressgate"

    def __init__(self) -> None:
        super().__init__()
        self.is_started = False
        self.keeper: Keeper | None = None
        self._cleanup = ExitStack()
        self._is_running = asyncio.Event()

    def guard(self, service: Service) -> None:
        """Start letting clients through this service's gate. Raises `CannotRun`."""
        dial.apply()
        http2.apply()
        roots = self._cleanup.enter_context(memory_file(service.roots.encode()))
        ctx.options.update(
            ssl_verify_upstream_trusted_ca=roots,
            tcp_timeout=math.ceil(service.settings.idle_timeout),
        )
        self.service = service

    def configure(self, updated: set[str]) -> None:
        """Options can be changed in a running mitmweb. Those that matter here cannot."""
        if self.service is None:
            return
        if any(name.startswith("egress_") for name in updated):
            raise exceptions.OptionsError(
                "egressgate reads its options once. Restart to change them."
            )
        try:
            check_options()
        except CannotRun as error:
            raise exceptions.OptionsError(str(error)) from None

    def running(self) -> None:
        if self.service:
            servers = ctx.master.addons.get("proxyserver")
            self.service.gate.own_ports.update(address[1] for address in servers.listen_addrs())
            if "web_port" in ctx.options:
                self.service.gate.own_ports.add(ctx.options.web_port)
        self._is_running.set()

    async def client_connected(self, client: connection.Client) -> None:
        """mitmproxy listens before `running`, and until then any logged error ends it."""
        if client.id not in self.sessions:  # or else the listener has handed it over
            earlier, client.error = client.error, "egressgate is not guarding this listener"
            await self._is_running.wait()
            if self.admit(client):
                client.error = earlier

    async def done(self) -> None:
        if self.keeper:
            self.keeper.stop()
        if self.service:
            await self.service.stop()
        self._cleanup.close()


def check_options() -> None:
    for name, why in _FORBIDDEN.items():
        if getattr(ctx.options, name, False):
            raise CannotRun(f"egressgate does not run with mitmproxy's option {name}: {why}.")
    for spec in ctx.options.mode:
        if not isinstance(ProxyMode.parse(spec), RegularMode):
            raise CannotRun(f"egressgate guards only mitmproxy's regular mode, not {spec}.")
