"""Real Squid on loopback, with Basic authentication. It knows its few names from a file."""

import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.origins import closed_port
from tests.support.policies import API, OTHER
from tests.support.process import Process
from tests.support.stream import Stream
from tests.support.tools import require
from tests.support.waiting import wait_until
from tests.upstream.login import PASSWORD, USER

BEHIND = "127.0.0.3"
"""Where the origins are. Only Squid knows: to the proxy's resolver, every name is 127.0.0.1."""
FORBIDDEN = "forbidden.cdn.example.com"

_CONFIG = """
http_port 127.0.0.1:{port}
auth_param basic program {helper} {folder}/passwords
auth_param basic children 1
acl known proxy_auth REQUIRED
acl forbidden dstdomain -n {forbidden}
http_access deny !known
http_access deny forbidden
http_access allow all
hosts_file {folder}/hosts
dns_nameservers 127.0.0.1
access_log none
cache_log /dev/null
cache deny all
cache_mem 0
pinger_enable off
netdb_filename none
pid_filename none
visible_hostname proxy.example.com
"""


@contextmanager
def squid():
    """Yields its port."""
    program = require("squid")
    prefix = Path(program).resolve().parents[1]
    helper = next(prefix.glob("lib*/squid/basic_ncsa_auth"), None) or require("basic_ncsa_auth")
    hashed = subprocess.check_output([require("openssl"), "passwd", "-apr1", PASSWORD], text=True)
    with closed_port() as port:
        pass
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)  # Squid gives up root, and cannot enter pytest's folders
        for file, text in {
            "passwords": f"{USER}:{hashed}",
            "hosts": f"127.0.0.1 localhost\n{BEHIND} {API} {OTHER} {FORBIDDEN}\n",
            "conf": _CONFIG.format(port=port, helper=helper, folder=folder, forbidden=FORBIDDEN),
        }.items():
            (folder / file).write_text(text)
            (folder / file).chmod(0o644)
        process = Process([program, "-N", "-d1", "-f", folder / "conf"], {}, folder)
        try:
            wait_until(lambda: not process.running or _is_listening(port), "Squid", 60)
            assert process.running, process.output
            yield port
        finally:
            process.signal(signal.SIGKILL)
            process.wait()


def _is_listening(port):
    with suppress(ConnectionRefusedError), Stream.dial(port).sock:
        return True
