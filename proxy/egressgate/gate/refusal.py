"""What the sandbox is told when the proxy answers in the origin's place.

Clients show only the reason phrase of a refused CONNECT, so the phrase carries the cause and host.
Nothing here names an internal address, or repeats anything but a normalised host.
"""

import errno
from functools import lru_cache

from egressgate.rules.host import Host
from egressgate.rules.policy import Reason
from egressgate.wire.own_reply import OwnReply

# The status, the reason phrase, the Proxy-Status error (RFC 9209, 2.3), and what to do about it.
_REFUSALS: dict[Reason, tuple[int, str, str, str]] = {
    "host_not_allowed": (
        403,
        "Host not in allowlist",
        "http_request_denied",
        "To allow it, add it to allowed_hosts in the environment's networking block.",
    ),
    "blocklisted": (
        403,
        "Host is on the blocklist",
        "http_request_denied",
        "No environment can allow it; only the proxy's --blocklist file decides.",
    ),
    "private_dest_ip": (
        403,
        "Host has no public address",
        "destination_ip_prohibited",
        "To allow it, start the proxy with --allow-address CIDR or --add-host NAME=ADDRESS.",
    ),
    "host_mismatch": (
        403,
        "Host does not match the target",
        "http_request_denied",
        "The URL or CONNECT target, the TLS name and the Host field must all name one host.",
    ),
    "protocol_not_allowed": (
        403,
        "Protocol not allowed",
        "http_request_denied",
        "To allow more than HTTP and TLS, start the proxy with --allow-tcp HOST:PORT.",
    ),
    "client_not_allowed": (
        403,
        "Client may not use this proxy",
        "http_request_denied",
        "To let it in, start the proxy with --allow-client CIDR.",
    ),
    "unauthenticated": (
        407,
        "Proxy token required",
        "http_request_denied",
        "Use a proxy URL that `egressgate token` printed.",
    ),
    "invalid_request": (400, "Invalid request", "http_request_error", ""),
    "overloaded": (
        503,
        "Too many connections",
        "connection_limit_reached",
        "Close some and retry.",
    ),
    "internal_error": (
        503,
        "Proxy cannot decide",
        "proxy_internal_error",
        "See the proxy's messages.",
    ),
}

# Why an allowed request came to nothing. The keys go into the log; RFC 9209's go into Proxy-Status.
_FAILURES = {
    "dns_error": (502, "Host not found"),
    "dns_timeout": (504, "Lookup timed out"),
    "connection_refused": (502, "Connection refused"),
    "connection_timeout": (504, "Connection timed out"),
    "connection_read_timeout": (504, "No reply in time"),
    "destination_unavailable": (502, "Host unreachable"),
    "connection_limit_reached": (503, "Proxy is out of descriptors or ports"),
    "tls_certificate_error": (502, "Certificate could not be verified"),
    "tls_protocol_error": (502, "TLS handshake failed"),
    "http_protocol_error": (502, "Invalid reply"),
    "http_response_content_coding": (502, "Reply cannot be searched for secrets"),
    "connection_terminated": (502, "Connection closed before the reply"),
    "proxy_internal_error": (503, "Proxy cannot decide"),
    "upstream_proxy_unreachable": (502, "Upstream proxy is unreachable"),
    "upstream_proxy_login_failed": (502, "Upstream proxy wants other credentials"),
    "upstream_proxy_refused": (502, "Upstream proxy refused"),
    "upstream_proxy_failed": (502, "Upstream proxy could not connect"),
}
_DIAL_ERRORS = {
    errno.ECONNREFUSED: "connection_refused",
    errno.ETIMEDOUT: "connection_timeout",
    errno.EMFILE: "connection_limit_reached",
    errno.ENFILE: "connection_limit_reached",
}


class Refusal(OwnReply, frozen=True, gc=False):
    @property
    def reason(self) -> str | None:
        """None for a failure, which is no decision."""
        return dict(self.fields).get("X-Deny-Reason")

    @property
    def is_about_the_host(self) -> bool:
        return self.reason in ("host_not_allowed", "blocklisted", "private_dest_ip")


@lru_cache(maxsize=4096)
def refusal(reason: Reason, host: Host | None, detail: str | None, status: int | None) -> Refusal:
    usual_status, phrase, error, advice = _REFUSALS[reason]
    fields: list[tuple[str, str]] = [("X-Deny-Reason", reason)]
    if reason == "unauthenticated":  # git sends its credentials only when challenged
        fields.append(("Proxy-Authenticate", 'Basic realm="egressgate"'))
    if host:
        phrase = f"{phrase}: {host}"
        fields.append(("X-Denied-Host", host))
    sentences = f"{detail[0].upper()}{detail[1:]}. {advice}" if detail else advice
    return _build(status or usual_status, phrase, fields, error, f"{phrase}. {sentences}".strip())


def failure(error: str, host: Host) -> Refusal:
    status, cause = _FAILURES[error]
    phrase = f"{cause}: {host}"
    advice = " For a private CA, see --upstream-ca." if error == "tls_certificate_error" else ""
    text = f"{phrase}. The policy did not refuse this request.{advice}"
    return _build(status, phrase, [], error, text)


def dial_error(cause: int | str) -> str:
    return cause if isinstance(cause, str) else _DIAL_ERRORS.get(cause, "destination_unavailable")


def _build(
    status: int, phrase: str, extra: list[tuple[str, str]], error: str, text: str
) -> Refusal:
    error = error if not error.startswith("upstream_proxy") else "destination_unavailable"
    fields = [
        ("Content-Type", "text/plain; charset=utf-8"),
        *extra,
        ("Proxy-Status", f"egressgate; error={error}"),
    ]
    return Refusal.make(status, phrase, fields, f"{text}\n".encode())
