"""The proxies, each with the same allowlist, the same DNS server and its log in a file.

Where a peer can be set up in more than one way, it gets the cheaper. Neither peer checks the TLS
name or the address that a name leads to, and each writes less to its log than we do.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

from bench.client import Client, Tally
from bench.errors import WrongAnswer
from bench.hosts import Hosts
from bench.isolation import MEMORY_DIRECTORY, RESOLVER
from bench.ledger import Ledger
from bench.process import Process, comes_true, find_program, is_bound

HOST, PORT = ADDRESS = "127.0.0.1", 3128


class Proxy(ABC):
    name: ClassVar[str]
    program: ClassVar[str]
    keeps_alive: ClassVar[bool] = True
    uses_every_core: ClassVar[bool] = False
    repeats: ClassVar[bool] = True  # one that is slow takes just one round
    hosts: ClassVar[Hosts | None] = None  # in place of the suite's

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.log = directory / "proxy.log"

    @classmethod
    def find(cls) -> str:
        return find_program(cls.program)

    def command(self, entries: Iterable[str]) -> list[str | Path]:
        return [self.find(), *self._set_up(entries)]

    @contextmanager
    def reach(self, process: Process, hosts: Hosts) -> Iterator[tuple[str, int]]:
        """Wait until it listens, and give the address."""
        process.wait_until_ready(lambda: is_bound("tcp", PORT))
        yield ADDRESS

    def client(self, address: tuple[str, int], hosts: Hosts) -> Client:
        return Client(address)

    def finish(self, process: Process, asked: Tally) -> None:
        """Check that the log was really on."""
        if not comes_true(lambda: self.log.read_bytes().count(b"\n") >= asked.total(), 10):
            raise WrongAnswer(f"the log has fewer lines than the {asked.total()} requests")

    @abstractmethod
    def _set_up(self, entries: Iterable[str]) -> list[str | Path]:
        """Write the program's files, and give its arguments."""

    def _write(self, name: str, lines: Iterable[str]) -> Path:
        """By a rename, so that a running proxy never reads half a file."""
        path = self.directory / name
        path.parent.mkdir(exist_ok=True)
        draft = path.with_name("draft")
        draft.write_text("".join(f"{line.strip()}\n" for line in lines))
        return draft.replace(path)


def environment(name: str, entries: Iterable[str]) -> str:
    head = f"name: {name}\nconfig:\n  type: cloud\n  networking:\n    type: limited\n"
    return f"{head}    allowed_hosts:\n" + "".join(f"      - {json.dumps(x)}\n" for x in entries)


def as_flags(options: dict[str, object]) -> list[str]:
    flags = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
    return [flag if value is True else f"{flag}={value}" for flag, value in flags.items()]


def as_mitmproxy_settings(options: dict[str, object]) -> list[str]:
    common = {"listen_host": HOST, "listen_port": PORT, "termlog_verbosity": "warn"}
    texts = {k: "true" if v is True else v for k, v in (common | options).items()}
    return [x for name, text in texts.items() for x in ("--set", f"{name}={text}")]


class Egressgate(Proxy):
    name = "egressgate"
    program = "egressgate"

    def write_policy(self, entries: Iterable[str]) -> Path:
        return self._write("environment.yaml", [environment("bench", entries)])

    def finish(self, process: Process, asked: Tally, ledger: Ledger | None = None) -> None:
        """Check for exactly one record of each request. `ledger` holds rotated files."""
        process.stop()
        if "Traceback" in process.output:
            raise WrongAnswer("the proxy printed a traceback")
        ledger = ledger or Ledger()
        ledger.read(self.log)
        ledger.check(asked)

    def _options(self, entries: Iterable[str]) -> dict[str, object]:
        return {
            "config": self.write_policy(entries),
            "log": self.log,
            "resolver": RESOLVER,
            "allow_address": "127.0.0.0/8",
        }

    def _set_up(self, entries: Iterable[str]) -> list[str | Path]:
        options = self._options(entries) | {"listen": f"{HOST}:{PORT}"}
        return ["serve", *as_flags(options)]


class Mitmdump(Egressgate):
    """Our addon in stock mitmproxy."""

    name = "mitmdump"
    program = "mitmdump"

    def _set_up(self, entries: Iterable[str]) -> list[str | Path]:
        options = {f"egress_{k}": v for k, v in self._options(entries).items()}
        options["confdir"] = self.directory / "mitmproxy"
        script = Path(__file__).parents[1] / "addons/egress.py"
        return ["-s", script, *as_mitmproxy_settings(options)]


class Squid(Proxy):
    """One process with no helper, no cache and no added header.

    Like us, it writes each log line at once, and refuses with one sentence in place of its page.
    """

    name = "squid"
    program = "squid"

    def _listening(self) -> str:
        return f"http_port {HOST}:{PORT}"

    def _set_up(self, entries: Iterable[str]) -> list[str | Path]:
        allowed = self._write("squid.allowed", (entry.removeprefix("*") for entry in entries))
        page = self._write("squid.errors/ERR_ACCESS_DENIED", ["Host not in allowlist: %H."])
        config = f"""
            {self._listening()}
            acl allowed dstdomain -n "{allowed}"
            http_access allow allowed
            http_access deny all
            error_directory {page.parent}
            access_log stdio:{self.log} squid
            cache_log /dev/null
            cache deny all
            cache_mem 0
            dns_nameservers {RESOLVER}
            hosts_file none
            ipcache_size 8192
            via off
            forwarded_for transparent
            client_db off
            digest_generation off
            pinger_enable off
            netdb_filename none
            pid_filename none
            visible_hostname proxy.example.com
        """
        return ["-N", "-d0", "-f", self._write("squid.conf", config.splitlines())]


class Tinyproxy(Proxy):
    """It serves one request for each connection, and has no DNS cache.

    It syncs its log after each line, so that log is in memory: on a disk we would measure the disk.
    """

    name = "tinyproxy"
    program = "tinyproxy"
    keeps_alive = False

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self.log = MEMORY_DIRECTORY / self.log.name

    def _set_up(self, entries: Iterable[str]) -> list[str | Path]:
        config = f"""
            Listen {HOST}
            Port {PORT}
            MaxClients 10000
            Timeout 3600
            LogFile "{self.log}"
            LogLevel Connect
            DisableViaHeader Yes
            Filter "{self._write("tinyproxy.allowed", entries)}"
            FilterType fnmatch
            FilterDefaultDeny Yes
        """
        return ["-d", "-c", self._write("tinyproxy.conf", config.splitlines())]
