"""The proxies that open TLS. All have the same CA, and all verify the origin."""

import json
import os
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from bench.certificates import Certificates
from bench.client import Client, Tally
from bench.errors import CannotRun, WrongAnswer
from bench.hosts import OPENED, RELAYED_DOMAIN, Hosts
from bench.ledger import Ledger
from bench.nginx import SECRET
from bench.opened.client import CREDENTIAL, OpenedClient
from bench.process import Process, find_program
from bench.proxies import Egressgate, Mitmdump, Proxy, Squid, as_flags, as_mitmproxy_settings

SQUID_VARIABLE = "SQUID_OPENSSL"


class Opener(Proxy):
    @property
    def certificates(self) -> Certificates:
        return Certificates(self.directory)

    def client(self, address: tuple[str, int], hosts: Hosts) -> Client:
        return self.opened_client(address) if hosts == OPENED else super().client(address, hosts)

    def opened_client(self, address: tuple[str, int], source: str | None = None) -> OpenedClient:
        return OpenedClient(address, self.certificates.ca, source)


class Inspecting(Opener, Egressgate):
    def _options(self, entries: Iterable[str]) -> dict[str, object]:
        return super()._options(entries) | {
            "inspect": True,
            "no_inspect_host": f"*.{RELAYED_DOMAIN}",
            "ca_dir": self.certificates.ca_folder,
            "upstream_ca": self.certificates.origin_root,
        }


class Vault(Inspecting):
    """Swaps a header in every request, and scrubs every reply."""

    name = "vault"

    def opened_client(self, address: tuple[str, int], source: str | None = None) -> OpenedClient:
        client = super().opened_client(address, source)
        client.hold(_placeholder(self.directory / "vault.json", self.certificates.ca_folder))
        return client

    def finish(self, process: Process, asked: Tally, ledger: Ledger | None = None) -> None:
        super().finish(process, asked, ledger)
        if SECRET in self.log.read_bytes() + process.output.encode():
            raise WrongAnswer("the proxy wrote the secret out")

    def _options(self, entries: Iterable[str]) -> dict[str, object]:
        auth = {
            "type": "environment_variable",
            "secret_name": CREDENTIAL,
            "secret_value": SECRET.decode(),
            "networking": {"type": "limited", "allowed_hosts": OPENED.allowed},
            "injection_location": {"header": True},
        }
        vault = self._write("vault.json", [json.dumps({"credentials": [{"auth": auth}]})])
        vault.chmod(0o600)
        return super()._options(entries) | {"vault": vault}


class Addon(Inspecting, Mitmdump):
    name = "addon"
    repeats = False


class Mitmproxy(Opener):
    """Stock, with no script. It streams bodies, keeps no log, and refuses by `block_list`."""

    name = "mitmproxy"
    program = "mitmdump"

    def finish(self, process: Process, asked: Tally) -> None:
        """There is no log to check."""

    def _set_up(self, entries: Iterable[str]) -> list[str | Path]:
        options = {
            "confdir": self.certificates.ca_folder,
            "ssl_verify_upstream_trusted_ca": self.certificates.origin_root,
            "stream_large_bodies": 1,
            "connection_strategy": "lazy",  # or it would dial the hosts that it refuses
            "block_list": "/~d unlisted/403",
            "flow_detail": 0,
        }
        return [*as_mitmproxy_settings(options)]


class BumpingSquid(Opener, Squid):
    """It reads the hello and then bumps, so each connection has its own to the origin, as ours."""

    @classmethod
    def find(cls) -> str:
        program = _squid_file("sbin/squid")
        if not (program.exists() and _squid_file(_MAKER).exists()):
            raise CannotRun(
                "There is no Squid with OpenSSL. Unpack Debian's squid-openssl with `dpkg -x`, "
                f"and name the folder in {SQUID_VARIABLE}; or choose other proxies with --proxy."
            )
        return str(program)

    def _listening(self) -> str:
        return f"""
            {super()._listening()} ssl-bump tls-cert={self.certificates.ca}
            sslcrtd_program {_squid_file(_MAKER)}
            sslcrtd_children 1 startup=1
            tls_outgoing_options cafile={self.certificates.origin_root}
            acl hello at_step SslBump1
            ssl_bump peek hello
            ssl_bump bump all
        """


_MAKER = "lib/squid/security_file_certgen"


def _squid_file(name: str) -> Path:
    return Path(os.environ.get(SQUID_VARIABLE) or "/", "usr", name).absolute()


@cache
def _placeholder(vault: Path, ca_folder: Path) -> bytes:
    flags = as_flags({"vault": vault, "ca_dir": ca_folder, "format": "json"})
    printed = subprocess.check_output([find_program(Egressgate.program), "env", *flags])
    return str(json.loads(printed)[CREDENTIAL]).encode()
