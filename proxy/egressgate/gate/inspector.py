"""Which TLS is opened, with which certificates, and what to say when a client rejects them."""

import logging
import ssl
from time import monotonic

from egressgate.files.authority import Authority
from egressgate.net.certificates import Certificates
from egressgate.rules.host import Host
from egressgate.rules.pattern import Pattern, PatternSet

logger = logging.getLogger(__name__)

_FIX = "Set it up with `egressgate env`, or use --no-inspect-host if it pins certificates."
ABANDONED = "tls_handshake_abandoned"
"""Also a client that leaves before its first byte inside. Those built on GnuTLS (git, wget, apt)
check the certificate only after the handshake, and give no reason."""
HINTS = {
    "ca_not_trusted": f"The client does not trust the proxy's CA. {_FIX}",
    ABANDONED: f"The client may not trust the proxy's CA. {_FIX}",
}
# OpenSSL's clients send their alert in clear, where TLS 1.3 has us expect it encrypted.
_DISTRUST = ("UNKNOWN_CA", "CERTIFICATE", "BAD_RECORD_MAC", "DECRYPT_ERROR")
_HINT_SECONDS = 60


class Inspector:
    def __init__(self, authority: Authority, relayed: tuple[Pattern, ...]) -> None:
        self.certificates = Certificates(authority)
        self._relayed = PatternSet(relayed)
        self._next_hint_at = 0.0

    def opens(self, host: Host) -> bool:
        return self._relayed.match(host) is None

    def diagnose(self, client: str, host: Host, error: OSError) -> str:
        """Name the failure of a client's handshake for the log, and now and then say it aloud."""
        if not isinstance(error, ssl.SSLError):
            return ABANDONED
        if not any(sign in (error.reason or "") for sign in _DISTRUST):
            return "tls_handshake_failed"
        if monotonic() >= self._next_hint_at:
            self._next_hint_at = monotonic() + _HINT_SECONDS
            logger.warning("%s, asking for %s: %s", client, host, HINTS["ca_not_trusted"])
        return "ca_not_trusted"
