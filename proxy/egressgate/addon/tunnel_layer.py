"""The inside of a CONNECT, in mitmproxy's engine. Nothing passes before the first bytes have."""

import logging
from collections.abc import Callable

from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator, Layer
from mitmproxy.proxy.layers import TCPLayer

from egressgate.gate.gate import Gate
from egressgate.gate.permit import Permit
from egressgate.wire.opening import HELLO_SECONDS, Opening

logger = logging.getLogger(__name__)


class RelayLayer(TCPLayer):
    """Counts bytes, and keeps none."""

    def __init__(self, context: Context, permit: Permit) -> None:
        super().__init__(context, ignore=True)
        self._permit = permit

    def relay_messages(self, event: events.Event) -> CommandGenerator[None]:
        if isinstance(event, events.DataReceived):
            if event.connection == self.context.client:
                self._permit.bytes_up += len(event.data)
            else:
                self._permit.bytes_down += len(event.data)
        yield from super().relay_messages(event)


class TunnelLayer(Layer):
    def __init__(
        self, context: Context, gate: Gate, permit: Permit, http_layer: Callable[[Context], Layer]
    ) -> None:
        super().__init__(context)
        self._gate = gate
        self._permit = permit
        self._http_layer = http_layer
        self._opening = Opening(may_be_anything=gate.carries_tcp(permit))
        self._inner: Layer | None = None
        self._timer = commands.RequestWakeup(HELLO_SECONDS)

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        try:
            yield from self._follow(event)
        except Exception:  # the engine would log it, and leave the tunnel hanging
            logger.exception("Closed a tunnel because of an error in the proxy.")
            self._gate.close(self._permit, "proxy_internal_error")
            yield from self._close()

    def _follow(self, event: events.Event) -> CommandGenerator[None]:
        is_timer = isinstance(event, events.Wakeup) and event.command is self._timer
        if self._inner:
            if not is_timer:
                yield from self._inner.handle_event(event)
        elif self._opening.protocol:
            pass  # refused, and closing
        elif isinstance(event, events.Start):
            if not self._gate.carries_tcp(self._permit):
                yield self._timer
        elif isinstance(event, events.DataReceived) and event.connection == self.context.client:
            self._opening.feed(event.data)
            if self._opening.protocol:
                yield from self._open()
        elif isinstance(event, events.DataReceived):
            self._opening.origin_spoke()
            yield from self._open(event)
        elif is_timer:
            self._opening.time_out()
            yield from self._open()
        elif self._opening.data:
            self._opening.cut_short()
            yield from self._open(event)
        else:
            yield from self._close()

    def _open(self, *later: events.Event) -> CommandGenerator[None]:
        if self._opening.protocol == "http":
            self._inner = self._http_layer(self.context)
        elif self._gate.check_opening(self._permit, self._opening):
            self._inner = RelayLayer(self.context, self._permit)
        else:
            yield from self._close()
            return
        data = bytes(self._opening.data)
        first = [events.DataReceived(self.context.client, data)] if data else []
        for event in (events.Start(), *first, *later):
            yield from self._inner.handle_event(event)

    def _close(self) -> CommandGenerator[None]:
        yield commands.CloseConnection(self.context.server)
        yield commands.CloseConnection(self.context.client)
