"""One CA for every proxy that opens TLS, and another for the origin. All keys are ECDSA P-256.

Each proxy puts its CA's key in the certificates that it makes, so all sign handshakes alike.
"""

from pathlib import Path

import trustme

from bench.hosts import OPENED


class Certificates:
    def __init__(self, directory: Path) -> None:
        self.ca_folder = directory / "mitmproxy"
        self.ca = self.ca_folder / "mitmproxy-ca.pem"  # the one layout that all three can read
        self.origin = directory / "origin.pem"
        self.origin_root = directory / "origin-root.pem"

    def create(self) -> None:
        proxies, origins = (trustme.CA(key_type=trustme.KeyType.ECDSA) for _ in range(2))
        self.ca_folder.mkdir()
        self.ca.write_bytes(proxies.private_key_pem.bytes() + proxies.cert_pem.bytes())
        self.origin_root.write_bytes(origins.cert_pem.bytes())
        leaf = origins.issue_cert(*OPENED.allowed, key_type=trustme.KeyType.ECDSA)
        self.origin.write_bytes(leaf.private_key_and_cert_chain_pem.bytes())
