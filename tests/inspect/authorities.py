"""CAs as other tools make them, and a handshake with what one of them signs."""

import asyncio
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from egressgate.net.certificates import Certificates
from tests.support.inside_tls import trusting
from tests.support.policies import API


class Issued(NamedTuple):
    key: object
    certificate: x509.Certificate

    def key_pem(self, form=pem.PrivateFormat.PKCS8, passphrase=None):
        lock = pem.BestAvailableEncryption(passphrase) if passphrase else pem.NoEncryption()
        return self.key.private_bytes(pem.Encoding.PEM, form, lock)

    @property
    def pem(self):
        return self.certificate.public_bytes(pem.Encoding.PEM)


@cache
def rsa_key(bits=2048):
    return rsa.generate_private_key(65537, bits)


def issue(title="Root", key=None, *, by=None, is_ca=True, signs=True, days=(-1, 30)):
    """With `signs=None` it has no key usage, like what `openssl req -x509` makes."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string(f"CN={title}")
    signer, issuer = (by.key, by.certificate.subject) if by else (key, name)
    start, end = (datetime.now(UTC) + timedelta(days=x) for x in days)
    builder = (
        x509.CertificateBuilder(issuer, name, key.public_key(), 1, start, end)
        .add_extension(x509.BasicConstraints(is_ca, None), True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False
        )
    )
    if signs is not None:
        usage = x509.KeyUsage(True, *[False] * 4, signs, *[False] * 3)
        builder = builder.add_extension(usage, True)
    return Issued(key, builder.sign(signer, hashes.SHA256()))


def handshake(server_context, client_context, host=API):
    """Both sides, in memory. Raises unless the client accepts the certificate."""
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = client_context.wrap_bio(down, up, server_hostname=host)
    server = server_context.wrap_bio(up, down, server_side=True)
    for side in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return client, server


def served_certificate(authority, root, host=API):
    """What a strict client that trusts only `root` makes of the certificate for a host."""
    context = asyncio.run(Certificates(authority).make(host, "asker", is_allowed=True))
    return handshake(context, trusting(root), host)[0].getpeercert()
