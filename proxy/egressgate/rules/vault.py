"""Credentials: secrets that the proxy holds, and the hosts that each may be sent to."""

import hmac
import re
from dataclasses import dataclass, field
from functools import cached_property

from egressgate.rules.host import Host
from egressgate.rules.pattern import Pattern, PatternSet

PLACEHOLDER_PREFIX = "ANTHROPIC_SECRET_PLACEHOLDER_"

_FIELD_VALUE = re.compile(rb"[\t -~\x80-\xff]*")  # RFC 9110, 5.5


@dataclass(frozen=True)
class Credential:
    name: str
    hosts: tuple[Pattern, ...] | None
    """None stands for any host that the environment allows."""
    in_header: bool = True
    in_body: bool = True
    environment: str | None = None
    """The only environment whose sandboxes may use it."""
    secret: bytes = field(default=b"", repr=False)

    def covers(self, host: Host) -> bool:
        """This opens nothing: the environment has to allow the host as well."""
        return self.hosts is None or self._listed.match(host) is not None

    def serves(self, environment: str | None) -> bool:
        return self.environment in (None, environment)

    def placeholder(self, key: bytes) -> str:
        """What the sandbox holds. It outlasts a change of the secret, and says nothing of it."""
        subject = f"{self.environment or ''}\0{self.name}".encode()
        return PLACEHOLDER_PREFIX + hmac.digest(key, subject, "sha256")[:16].hex()

    @property
    def fits_a_header(self) -> bool:
        return _FIELD_VALUE.fullmatch(self.secret) is not None

    @cached_property
    def _listed(self) -> PatternSet:
        return PatternSet(self.hosts or ())
