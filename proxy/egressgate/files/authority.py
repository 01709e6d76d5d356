"""The certificate authority that opened TLS is signed by, and the folder that it is kept in."""

import hmac
import logging
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import NameOID

from egressgate.files.problems import Report
from egressgate.files.text import read_text
from egressgate.settings import CannotRun

logger = logging.getLogger(__name__)

OWN_FILE, CERTIFICATE_FILE = "egressgate-ca.pem", "egressgate-ca-cert.pem"
# The files with the key and the certificates: ours, a Kubernetes TLS secret's, and mitmproxy's.
LAYOUTS = ((OWN_FILE, OWN_FILE), ("tls.key", "tls.crt"), ("mitmproxy-ca.pem", "mitmproxy-ca.pem"))

_ROOT_FILE = "ca.crt"  # cert-manager keeps the root out of tls.crt

_CURVES = ("secp256r1", "secp384r1", "secp521r1")  # those that TLS 1.3 can sign with
_MIN_RSA_BITS = 2048
_LIFE = timedelta(days=3650)
_CLOCK_SKEW = timedelta(days=2)

type _Key = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey


@dataclass(frozen=True)
class Authority:
    """Both in PEM. The first certificate is the key's, and the last is the one to trust."""

    key: bytes = field(repr=False)
    chain: tuple[bytes, ...]
    placeholder_key: bytes = field(repr=False)

    @property
    def intermediates(self) -> list[bytes]:
        """What a server sends after its own certificate: all but a root."""
        return [pem for pem in self.chain if not _is_root(x509.load_pem_x509_certificate(pem))]


def new_authority() -> Authority:
    """P-256, which signs a handshake much faster than RSA."""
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
            # A link that leads nowhere is an error to report, and no reason for a new CA.
            if any((folder / name).exists(follow_symlinks=False) for name in (key, chain)):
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
    if _publish(folder / OWN_FILE, authority.key + authority.chain[0], 0o600):
        _publish(folder / CERTIFICATE_FILE, authority.chain[0], 0o644)


def _publish(path: Path, data: bytes, mode: int) -> bool:
    """Make a file appear whole. False if there is one already."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".") as file:
        file.write(data)
        file.flush()
        os.fchmod(file.fileno(), mode)
        os.fsync(file.fileno())
        with suppress(FileExistsError):
            os.link(file.name, path)
            return True
    return False


def _read(key_path: Path, chain_path: Path) -> Authority:
    key, chain = _read_key(key_path), _read_certificates(chain_path)
    root_path = chain_path.with_name(_ROOT_FILE)
    if not _is_root(chain[-1]) and root_path.exists():
        chain += [x for x in _read_certificates(root_path) if _has_signed(x, chain[-1])][:1]
    if problem := _problem(key, chain):
        raise Report(str(chain_path)).fatal(None, problem)
    if not all(map(_passes_strict_checks, chain)):
        logger.warning(
            "%s: Python 3.13 and other strict clients will reject this CA. Each certificate needs "
            "critical basic constraints, a key usage and a subject key identifier.",
            chain_path,
        )
    return _authority(key, chain)


def _read_key(path: Path) -> _Key:
    report = Report(str(path))
    text = read_text(path, report)
    try:
        key = serialization.load_pem_private_key(text.encode(), None)
    except ValueError, TypeError, UnsupportedAlgorithm:
        key = None
    if not isinstance(key, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
        raise report.fatal(None, "Expected an RSA or EC key in PEM, with no passphrase.")
    is_usable = (
        key.key_size >= _MIN_RSA_BITS
        if isinstance(key, rsa.RSAPrivateKey)
        else key.curve.name in _CURVES
    )
    if not is_usable:
        raise report.fatal(
            None, f"TLS needs RSA of {_MIN_RSA_BITS} bits or more, or EC on P-256, P-384 or P-521."
        )
    return key


def _read_certificates(path: Path) -> list[x509.Certificate]:
    report = Report(str(path))
    text = read_text(path, report)
    try:
        chain = x509.load_pem_x509_certificates(text.encode())
        for certificate in chain:  # these are parsed on first use
            _ = certificate.extensions, certificate.public_key()
    except ValueError, UnsupportedAlgorithm, x509.DuplicateExtension, x509.InvalidVersion:
        raise report.fatal(None, "The file holds no valid PEM certificate.") from None
    return chain


def _problem(key: _Key, chain: list[x509.Certificate]) -> str | None:
    """Why no client would accept what this CA signs."""
    now, own = datetime.now(UTC), chain[0]
    constraints, usage = _extension(own, x509.BasicConstraints), _extension(own, x509.KeyUsage)
    if own.public_key() != key.public_key():
        return "The first certificate does not belong to the key."
    if not (constraints and constraints.value.ca) or (usage and not usage.value.key_cert_sign):
        return "The certificate is not a CA's, so it cannot sign others."
    if any(lower.issuer != upper.subject for lower, upper in pairwise(chain)):
        return "Each certificate must be followed by the one that signed it."
    if any(x.not_valid_after_utc < now for x in chain):
        return "The CA has expired. Replace it, or empty the folder to have a new one made."
    if any(x.not_valid_before_utc > now + _CLOCK_SKEW for x in chain):
        return "The CA is not valid yet. Check this machine's clock."
    return None


def _passes_strict_checks(certificate: x509.Certificate) -> bool:
    constraints = _extension(certificate, x509.BasicConstraints)
    others = (_extension(certificate, x) for x in (x509.KeyUsage, x509.SubjectKeyIdentifier))
    return bool(constraints and constraints.critical and all(others))


def _extension[T: x509.ExtensionType](
    certificate: x509.Certificate, kind: type[T]
) -> x509.Extension[T] | None:
    return next((x for x in certificate.extensions if isinstance(x.value, kind)), None)


def _is_root(certificate: x509.Certificate) -> bool:
    return certificate.issuer == certificate.subject


def _has_signed(issuer: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except ValueError, TypeError, InvalidSignature:
        return False
    return True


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
