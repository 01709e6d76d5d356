"""The inside of a CONNECT, in mitmproxy's engine. Nothing passes before the first bytes have."""

import logging
from collections.abc import Callable

from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator, Layer
from mitmproxy.proxy.layers import TCPLayer

from egressgate.addon.session import Session
from egressgate.addon.tls_layer import OpenedLayer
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


class OpeningLayer(Layer):
    """Reads a tunnel's first bytes, and then becomes the layer that `choose` gives."""

    def __init__(self, context: Context, *, may_be_anything: bool) -> None:
        super().__init__(context)
        self.opening = Opening(may_be_anything=may_be_anything)
        self._timer = None if may_be_anything else commands.RequestWakeup(HELLO_SECONDS)
        self._inner: Layer | None = None

    def choose(self) -> Layer | None:
        """None closes the tunnel."""
        raise NotImplementedError

    def crashed(self) -> None:
        logger.exception("Closed a tunnel because of an error in the proxy.")

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        try:
            yield from self._follow(event)
        except Exception:  # the engine would log it, and leave the tunnel hanging
            self.crashed()
            yield from self._close()

    def _follow(self, event: events.Event) -> CommandGenerator[None]:
        opening = self.opening
        is_timer = isinstance(event, events.Wakeup) and event.command is self._timer
        if self._inner:
            if not is_timer:
                yield from self._inner.handle_event(event)
        elif opening.protocol:
            pass  # refused, and closing
        elif isinstance(event, events.Start):
            if self._timer:
                yield self._timer
        elif isinstance(event, events.DataReceived) and event.connection == self.context.client:
            opening.feed(event.data)
            if opening.protocol:
                yield from self._open()
        elif isinstance(event, events.DataReceived):
            opening.origin_spoke()
            yield from self._open(event)
        elif is_timer:
            opening.time_out()
            yield from self._open()
        elif opening.data:
            opening.cut_short()
            yield from self._open(event)
        else:
            yield from self._close()

    def _open(self, *later: events.Event) -> CommandGenerator[None]:
        self._inner = self.choose()
        if self._inner is None:
            yield from self._close()
            return
        data = bytes(self.opening.data)
        first = [events.DataReceived(self.context.client, data)] if data else []
        for event in (events.Start(), *first, *later):
            yield from self._inner.handle_event(event)

    def _close(self) -> CommandGenerator[None]:
        yield commands.CloseConnection(self.context.server)
        yield commands.CloseConnection(self.context.client)


class TunnelLayer(OpeningLayer):
    def __init__(
        self, context: Context, session: Session, http_layer: Callable[[Context], Layer]
    ) -> None:
        assert session.tunnel
        super().__init__(context, may_be_anything=session.gate.carries_tcp(session.tunnel))
        self._session = session
        self._permit = session.tunnel
        self._http_layer = http_layer

    def choose(self) -> Layer | None:
        gate, permit = self._session.gate, self._permit
        if self.opening.protocol == "http":
            return self._http_layer(self.context)
        if not gate.check_opening(permit, self.opening):
            return None
        if gate.opens_tls(permit):
            return OpenedLayer(self.context, self._session, permit.host, self._http_layer)
        return RelayLayer(self.context, permit)

    def crashed(self) -> None:
        super().crashed()
        self._session.gate.close(self._permit, "proxy_internal_error")
