"""The files that make clients trust the proxy's CA. None holds a key or a secret."""

import re
import warnings
from collections.abc import Iterator
from pathlib import PurePath

from cryptography import x509
from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

from egressgate.settings import CannotRun

CA, BUNDLE, JAVA_STORE, WGETRC, APT_CONFIG = (
    "ca.pem",
    "ca-bundle.pem",
    "truststore.p12",
    "wgetrc",
    "apt.conf",
)

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_OURS = "# The CA of egressgate\n"


def trust_files(ca: bytes, roots: str, seen_at: PurePath) -> dict[str, bytes]:
    """By name. `seen_at` is their folder, as the sandbox sees it.

    The bundle holds the usual roots too, for hosts whose TLS is relayed.
    """
    if not str(seen_at).isprintable() or set(str(seen_at)) & set("\"'\\"):
        raise CannotRun(
            f"apt and Java cannot be told of {seen_at}. "
            "Use a path with no quote, backslash or control character."
        )
    pems = certificates_in(roots)
    return {
        CA: ca,
        BUNDLE: b"".join([*pems, _OURS.encode(), ca]),
        JAVA_STORE: pkcs12.serialize_java_truststore(list(_named([*pems, ca])), NoEncryption()),
        WGETRC: f"ca_certificate = {seen_at / BUNDLE}\n".encode(),
        APT_CONFIG: f'Acquire::https::CaInfo "{seen_at / BUNDLE}";\n'.encode(),
    }


def certificates_in(roots: str) -> list[bytes]:
    return [f"{pem}\n".encode() for pem in dict.fromkeys(_CERTIFICATE.findall(roots))]


def without_earlier_ca(roots: str) -> str:
    """In a shell that was set up before, the usual roots are read from a bundle of ours.

    A CA that has been replaced must not live on through it.
    """
    return re.sub(_OURS + _CERTIFICATE.pattern, "", roots)


def _named(pems: list[bytes]) -> Iterator[pkcs12.PKCS12Certificate]:
    """A few old public roots break RFC 5280. Those that cannot be read are left out."""
    for number, pem in enumerate(pems):
        try:
            with warnings.catch_warnings(action="ignore"):
                certificate = x509.load_pem_x509_certificate(pem)
        except ValueError:
            continue
        yield pkcs12.PKCS12Certificate(certificate, b"root-%d" % number)
