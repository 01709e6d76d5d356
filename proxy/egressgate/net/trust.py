"""The roots that origins are verified against."""

import ssl
from pathlib import Path

import certifi

from egressgate.files.problems import Report
from egressgate.files.text import read_text
from egressgate.settings import CannotRun


def read_roots(extra: Path | None) -> str:
    """The system's bundle, or certifi's where Python has none, and then `extra`; in PEM."""
    roots = _usual_roots()
    if extra:
        report = Report(str(extra))
        pem = _ascii(read_text(extra, report))
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
        except ssl.SSLError, ValueError:
            raise report.fatal(None, "The file holds no valid PEM certificate.") from None
        roots += "\n" + pem
    return _ascii(roots)


def _usual_roots() -> str:
    path = Path(ssl.get_default_verify_paths().cafile or certifi.where())
    fix = "Name a bundle of roots in SSL_CERT_FILE."
    try:
        roots = path.read_text("latin-1")
    except OSError as error:
        raise CannotRun(f"Cannot read {path}: {error.strerror}. {fix}") from None
    if "CERTIFICATE-----" not in roots:  # parsing them all would slow every start
        raise CannotRun(f"{path} holds no PEM certificate. {fix}")
    return roots


def _ascii(pem: str) -> str:
    """Bundles name their roots in comments, in any script, and `ssl` takes only ASCII."""
    return pem.encode("ascii", "ignore").decode()
