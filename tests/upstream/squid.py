"""Real Squid on loopback, with Basic authentication. It knows its few names from a file."""

import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.policies import API, OTHER
from tests.support.ports import reserved_port
from tests.support.squid import running_squid
from tests.support.tools import require
from tests.upstream.login import PASSWORD, USER

BEHIND = "127.0.0.3"
"""Where the origins are. Only Squid knows: to the proxy's resolver, every name is 127.0.0.1."""
FORBIDDEN = "forbidden.cdn.example.com"

_RULES = """
auth_param basic program {helper} {folder}/passwords
auth_param basic children 1
acl known proxy_auth REQUIRED
acl forbidden dstdomain -n {forbidden}
http_access deny !known
http_access deny forbidden
http_access allow all
hosts_file {folder}/hosts
dns_nameservers 127.0.0.1
"""


@contextmanager
def squid():
    """Yields its port."""
    program = require("squid")
    prefix = Path(program).resolve().parents[1]
    helper = next(prefix.glob("lib*/squid/basic_ncsa_auth"), None) or require("basic_ncsa_auth")
    hashed = subprocess.check_output([require("openssl"), "passwd", "-apr1", PASSWORD], text=True)
    with reserved_port() as port, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)  # Squid gives up root, and cannot enter pytest's folders
        for file, text in {
            "passwords": f"{USER}:{hashed}",
            "hosts": f"127.0.0.1 localhost\n{BEHIND} {API} {OTHER} {FORBIDDEN}\n",
        }.items():
            (folder / file).write_text(text)
            (folder / file).chmod(0o644)
        rules = _RULES.format(helper=helper, folder=folder, forbidden=FORBIDDEN)
        with running_squid(program, folder, port, rules):
            yield port
