"""Run the proxy as its users do, as `egressgate serve` or in a stock mitmproxy program."""

import re
from pathlib import Path

from tests.support import messages
from tests.support.decision_log import DecisionLog
from tests.support.messages import Reply
from tests.support.policies import API, STANDARD
from tests.support.process import Process
from tests.support.resolver import StubResolver
from tests.support.stream import Stream
from tests.support.tls import client_hello
from tests.support.tools import clean_environment, require
from tests.support.waiting import wait_until

ADDON = Path(__file__).parents[2] / "addons/egress.py"
_SENTINEL = "sentinel.example.net"
_READY = re.compile(r"(?:listening on|proxy listening at) 127\.0\.0\.1:(\d+)")


class Proxy:
    """One proxy process, with its own policy file, log and DNS server.

    `options` are the proxy's, by their Python names: True is a flag, a list repeats one, and None
    removes a default. By default names may resolve to 127.0.0.1 and to no other private address.
    `arguments` are added to the command line as they are. The process runs in `directory`.
    """

    def __init__(
        self,
        way,
        directory,
        home,
        policy=STANDARD,
        *,
        env=None,
        addon=ADDON,
        arguments=(),
        **options,
    ):
        self.way = way
        self.port = None
        self.expects_traceback = False
        self.config = directory / "environment.yaml"
        self.log_path = directory / "decisions.jsonl"
        self.dns = StubResolver()
        self._clients = []
        self._checked_output = 0, 0
        if policy is not None:
            self.config.write_text(policy)
        options = {
            "config": None if policy is None else self.config,
            "log": self.log_path,
            "allow_address": "127.0.0.1/32",
            **options,
            "resolver": self.dns.address,
        }
        variables = clean_environment(home) | {k: str(v) for k, v in (env or {}).items()}
        if way == "serve":
            command = _serve(options)
        else:
            command = _stock(way, addon, home, options)
            variables["PYTHONUNBUFFERED"] = "1"  # mitmproxy does not flush its messages
        self.process = Process([*command, *map(str, arguments)], variables, directory)
        self.pid = self.process.pid
        to_file = options["log"] or "EGRESSGATE_LOG" in variables
        self.log = DecisionLog(self._log_files if to_file else self.process.stdout.read)

    def wait_for_start(self):
        """Whether the proxy came to listen, rather than exit."""
        wait_until(lambda: self._find_port() or not self.process.running, "the proxy to start", 60)
        if not self.process.running:
            self.process.wait()
        return bool(self._find_port())

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def wait_for_message(self, text):
        wait_until(lambda: text in self.process.output, f"the proxy to say {text!r}")

    def dial(self, source="127.0.0.1"):
        """A new client connection, which is closed when the test ends."""
        self._clients.append(Stream.dial(self.port, source))
        return self._clients[-1]

    def refuses_connections(self):
        try:
            self.dial().close()
        except ConnectionError:
            return True
        return False

    def ask(self, data):
        """Send these bytes on a new connection and read the head of the reply."""
        return Reply(self.dial().send(data))

    def get(self, url, headers=None):
        return self.ask(messages.request(url, headers))

    def connect(self, authority):
        return self.ask(messages.connect(authority))

    def tunnel(self, authority):
        """A tunnel through which nothing has been sent yet."""
        reply = self.connect(authority)
        assert reply.status == 200, reply
        return reply.stream

    def echo_tunnel(self, echo_origin, host=API):
        """A tunnel that has passed the name check and now carries any bytes, there and back."""
        tunnel = self.tunnel(echo_origin.authority(host))
        assert echoes(tunnel, client_hello(host))
        return tunnel

    def catch_up(self):
        """Make a round trip, so that the proxy has read all it was sent before. It is logged."""
        self.dns.fail(_SENTINEL)
        self.get(f"http://{_SENTINEL}/")

    def lookups(self):
        """The names looked up so far."""
        self.catch_up()
        return set(self.dns.asked()) - {_SENTINEL}

    def kept_it_from(self, origin):
        """Whether a request that was refused for its own fault left the origin untouched."""
        return origin.dialled() == 0

    def start_afresh(self):
        """Put the earlier tests' records and queries out of sight."""
        self.log.skip_to_end()
        self.dns.forget_queries()

    def verify(self):
        """Hang up, then check what must hold after any test."""
        while self._clients:
            self._clients.pop().close()
        log = self.log.wait_for_closes() if self.process.running else self.log
        log.verify()
        said = self.process.stdout.read(), self.process.stderr.read()
        news = b"".join(text[seen:] for text, seen in zip(said, self._checked_output, strict=True))
        self._checked_output = tuple(map(len, said))
        assert self.expects_traceback or b"Traceback" not in news, news.decode(errors="replace")

    def stop(self):
        """Verify, end the process, and verify what it wrote on its way out."""
        try:
            self.verify()
        finally:
            self.process.stop()
            self.dns.close()
        self.verify()

    def _find_port(self):
        if match := _READY.search(self.process.output):
            self.port = int(match[1])
        return self.port

    def _log_files(self):
        """The log, after any that a test has rotated to decisions.1.jsonl and so on."""
        paths = sorted(self.log_path.parent.glob("decisions*.jsonl"))
        return b"".join(path.read_bytes() for path in paths)


def echoes(stream, data=b"are you still there?"):
    return stream.send(data).read(len(data)) == data


def _serve(options):
    command = [require("egressgate"), "serve"]
    for name, value in _each({"listen": "127.0.0.1:0"} | options):
        flag = "--" + name.replace("_", "-")
        command += [flag] if value is True else [flag, str(value)]
    return command


def _stock(program, addon, home, options):
    command = [require(program), "-s", str(addon), "--listen-host", "127.0.0.1", "-p", "0"]
    command += ["--set", f"confdir={home / 'mitmproxy'}"]
    for name, value in _each(options):
        command += ["--set", f"egress_{name}={'true' if value is True else value}"]
    return command


def _each(options):
    for name, value in options.items():
        values = value if isinstance(value, list) else [value]
        yield from ((name, one) for one in values if one is not None)
