"""The inside of a refused CONNECT, in the engine: the refusal goes to the first request."""

from mitmproxy.proxy import commands, events
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layer import CommandGenerator, Layer

from egressgate.addon.session import Session
from egressgate.addon.tls_layer import OpenedLayer
from egressgate.addon.tunnel_layer import OpeningLayer
from egressgate.gate.refusal import Refusal
from egressgate.rules.host import Host
from egressgate.wire.last_word import LastWord


class DeclineLayer(OpeningLayer):
    def __init__(self, context: Context, session: Session, host: Host, reply: Refusal) -> None:
        super().__init__(context, may_be_anything=False)
        self._session = session
        self._host = host
        self._reply = reply

    def choose(self) -> Layer | None:
        if self.opening.protocol == "tls":
            return OpenedLayer(self.context, self._session, self._host, self._last_word)
        return self._last_word(self.context) if self.opening.protocol == "http" else None

    def _last_word(self, context: Context) -> Layer:
        return _LastWordLayer(context, LastWord(self._reply, is_http2=context.client.alpn == b"h2"))


class _LastWordLayer(Layer):
    def __init__(self, context: Context, word: LastWord) -> None:
        super().__init__(context)
        self._word = word

    def _handle_event(self, event: events.Event) -> CommandGenerator[None]:
        """The client closes first. Closing on its unread body would reset it."""
        if isinstance(event, events.ConnectionClosed):
            yield commands.CloseConnection(self.context.client)
        elif isinstance(event, events.DataReceived) and not self._word.is_said:
            yield commands.SendData(self.context.client, self._word.feed(event.data))
            if self._word.is_said and self.context.client.tls:
                yield commands.CloseTcpConnection(self.context.client, half_close=True)
