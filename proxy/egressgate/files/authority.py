"""The certificate authority that opened TLS is signed by, and the folder that it is kept in."""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import NameOID

from egressgate.files.problems import Report
from egressgate.files.text import read_text
from egressgate.settings import CannotRun

OWN_FILE, CERTIFICATE_FILE = "egressgate-ca.pem", "egressgate-ca-cert.pem"
# The files with the key and the certificates: ours, a Kubernetes TLS secret's, and mitmproxy's.
LAYOUTS = ((OWN_FILE, OWN_FILE), ("tls.key", "tls.crt"), ("mitmproxy-ca.pem", "mitmproxy-ca.pem"))

_LIFE = timedelta(days=3650)
_CLOCK_SKEW = timedelta(days=2)

type _Key = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey


@dataclass(frozen=True)
class Authority:
    """Both in PEM. The first certificate is the key's, and the last is the one to trust."""

    key: bytes = field(repr=False)
    chain: tuple[bytes, ...]
    placeholder_key: bytes = field(repr=False)


def new_authority() -> Authority:
    """P-256, which signs a handshake twenty times as fast as RSA."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    title = f"egressgate CA {secrets.token_hex(4)}"  # two with one name confuse trust stores
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, title)])
    others = ("digital_signature", "content_commitment", "key_encipherment", "data_encipherment")
    unused = dict.fromkeys((*others, "key_agreement", "encipher_only", "decipher_only"), False)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + _LIFE)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.KeyUsage(key_cert_sign=True, crl_sign=True, **unused), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    return _authority(key, [certificate])


def open_authority(folder: Path) -> Authority:
    """The one in the folder, which is made on first use. Raises `InvalidFile` or `CannotRun`."""
    try:
        for key, chain in LAYOUTS:
            if (folder / key).exists() or (folder / chain).exists():
                return _read(folder / key, folder / chain)
        if (folder / CERTIFICATE_FILE).exists() and not (folder / OWN_FILE).exists():
            raise CannotRun(f"{folder} has a CA's certificate, but not its key in {OWN_FILE}.")
        _create(folder)
    except OSError as error:
        raise CannotRun(
            f"Cannot keep a CA in {folder}: {error.strerror}. Choose a folder with --ca-dir."
        ) from None
    return _read(folder / OWN_FILE, folder / OWN_FILE)


def _create(folder: Path) -> None:
    """Of several processes that race here, one wins, and all then read its file."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    authority = new_authority()
    with tempfile.NamedTemporaryFile(dir=folder, prefix=".", buffering=0) as file:  # mode 0600
        file.write(authority.key + authority.chain[0])
        os.fsync(file.fileno())
        with suppress(FileExistsError):
            os.link(file.name, folder / OWN_FILE)
            (folder / CERTIFICATE_FILE).write_bytes(authority.chain[0])


def _read(key_path: Path, chain_path: Path) -> Authority:
    key_report, report = Report(str(key_path)), Report(str(chain_path))
    key_text, chain_text = read_text(key_path, key_report), read_text(chain_path, report)
    try:
        key = serialization.load_pem_private_key(key_text.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
        raise key_report.fatal(None, "Expected an RSA or EC key in PEM, with no passphrase.")
    try:
        chain = x509.load_pem_x509_certificates(chain_text.encode())
        is_ca = any(getattr(x.value, "ca", False) for x in chain[0].extensions)
    except ValueError:
        raise report.fatal(None, "The file holds no valid PEM certificate.") from None
    if chain[0].public_key() != key.public_key():
        raise report.fatal(None, "The first certificate does not belong to the key.")
    if not is_ca:
        raise report.fatal(None, "The certificate is not a CA's, so it cannot sign others.")
    if chain[0].not_valid_after_utc < datetime.now(UTC):
        raise report.fatal(None, "The CA has expired. Empty the folder, and a new one is made.")
    return _authority(key, chain)


def _authority(key: _Key, chain: list[x509.Certificate]) -> Authority:
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    # From the key's number and not its encoding, so that placeholders never change with a library.
    number = (
        key.private_numbers().d
        if isinstance(key, rsa.RSAPrivateKey)
        else key.private_numbers().private_value
    )
    return Authority(
        pem,
        tuple(x.public_bytes(serialization.Encoding.PEM) for x in chain),
        hmac.digest(b"%x" % number, b"egressgate placeholders", "sha256"),
    )
