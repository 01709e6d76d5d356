"""A proxy with --inspect, whose clients carry a test's plain requests inside opened TLS."""

import json
import re
import ssl
from functools import cache

from egressgate.files.authority import open_authority
from tests.support import messages
from tests.support.decision_log import DecisionLog
from tests.support.messages import Reply
from tests.support.origins import echo
from tests.support.policies import API
from tests.support.proxy import Proxy
from tests.support.stream import Stream
from tests.support.tls_socket import SocketLike

_REQUEST = re.compile(rb"(?!CONNECT)([A-Z]+ )(?:(https?)://([^/ ]+))?(?=/)")
_UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}


def trusting(certificate):
    """A client's context with just this root, and with Python 3.13's strict checks."""
    context = ssl.create_default_context(cadata=certificate.decode())
    assert context.verify_flags & ssl.VERIFY_X509_STRICT
    return context


@cache
def any_name(ca):
    """An origin's TLS, with a certificate for whichever name it is asked for."""
    context, context_for = ca.server_context("127.0.0.1"), cache(ca.server_context)

    def choose(tls, name, _):
        if name:
            tls.context = context_for(name)

    context.sni_callback = choose
    return SocketLike(context)


class OpeningProxy(Proxy):
    def __init__(self, way, directory, home, *policy, **options):
        self.ca_dir = options.setdefault("ca_dir", home / "opening-ca")
        super().__init__(way, directory, home, *policy, inspect=True, **options)
        self.log = _InnerLog(self.log.read)

    def trust(self):
        """A new client context that trusts this proxy and no origin."""
        return trusting(open_authority(self.ca_dir).chain[-1])

    def open_tls(self, authority, context=None):
        """A tunnel whose handshake is done. Unlike the others, its records stay in view."""
        return self.tunnel(authority).secure(context)

    def dial(self, source="127.0.0.1"):
        self._clients.append(client := _Client.dial(self.port, source))
        client.proxy = self
        return client

    def ask(self, data):
        """The reply to a CONNECT that the log shows as refused is the one inside it."""
        reply = super().ask(data)
        if data.startswith(b"CONNECT ") and reply.status == 200:
            reply.stream.authority = authority = data.split()[1].decode()
            if self.log.last_tunnel_was_refused():
                return Reply(reply.stream.send(messages.request("/", {"Host": authority})))
        return reply

    def tunnel(self, authority):
        """TLS begins by itself if the first thing sent is a request."""
        reply = Proxy.ask(self, messages.connect(authority))
        assert reply.status == 200, reply
        reply.stream.authority = authority
        return reply.stream

    def echo_tunnel(self, echo_origin, host=API):
        """Opened TLS carries any bytes only after an upgrade."""

        def switch_then_echo(stream):
            stream.read_until(b"\r\n\r\n")
            echo(stream.send(messages.head("HTTP/1.1 101 Switching Protocols", _UPGRADE)))

        echo_origin.script = switch_then_echo
        reply = self.get(echo_origin.url(host), _UPGRADE)
        assert reply.status == 101, reply
        return reply.stream

    def kept_it_from(self, origin):
        """The CONNECT before it was sound, so the origin has been dialled."""
        self.verify()
        return origin.everything_received() == b""

    def verify(self):
        self.log.hidden.clear()
        super().verify()


class _Client(Stream):
    """Before its first request it does what an HTTPS client does: CONNECT, then TLS.

    That request goes with just its path. Later ones go as they are, so both forms are covered.
    """

    proxy = authority = None
    _has_begun = False

    def secure(self, context=None):
        host = self.authority.rpartition(":")[0].strip("[]").rstrip(".")
        self._has_begun = True
        self.received.clear()
        return self.start_tls(SocketLike(context or self.proxy.trust()), server_hostname=host)

    def send(self, data):
        if not self._has_begun and (start := _REQUEST.match(data)):
            method, scheme, authority = start.groups()
            if not self.authority:
                self.authority = authority.decode("latin-1")
                if not re.search(r":\d+$", self.authority):
                    self.authority += ":443" if scheme == b"https" else ":80"
                if not self._connect():
                    return self
                data = method + data[start.end() :]
            self.secure()
        self._has_begun = self._has_begun or not data.startswith(b"CONNECT ")
        return super().send(data)

    def _connect(self):
        """If it fails, its reply is left for the test to read."""
        super().send(messages.connect(self.authority))
        head = self.read_until(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 200 "):
            self._unread = head + b"\r\n\r\n" + self._unread
            return False
        if not self.proxy.log.last_tunnel_was_refused():
            self.proxy.log.hidden.add(self.proxy.log.last_tunnel()["id"])
        return True


class _InnerLog(DecisionLog):
    """Leaves out the tunnels that a test did not ask for. They are verified all the same."""

    def __init__(self, read):
        super().__init__(read)
        self.hidden = set()

    def records(self, event=None, **fields):
        return [x for x in super().records(event, **fields) if x.get("id") not in self.hidden]

    def last_tunnel(self):
        return next(x for x in map(json.loads, self._lines()[::-1]) if x.get("kind") == "connect")

    def last_tunnel_was_refused(self):
        record = self.last_tunnel()
        return record["decision"] == "deny" and record["enforced"]
