"""One environment's policy in force, with what is worked out from it once."""

from functools import lru_cache

from egressgate.log.records import PolicyRecord
from egressgate.rules.host import Host
from egressgate.rules.policy import Policy
from egressgate.rules.vault import Credential
from egressgate.wire.secrets.keyring import Keyring


class Regime:
    __slots__ = ("is_open", "judge", "keyring", "policy", "record")

    def __init__(
        self, policy: Policy, record: PolicyRecord, placeholder_key: bytes, cached_hosts: int
    ) -> None:
        self.policy = policy
        self.record = record
        self.is_open = policy.is_open
        self.judge = lru_cache(cached_hosts)(policy.judge)

        @lru_cache(64)
        def keyring_of(credentials: tuple[Credential, ...]) -> Keyring | None:
            return Keyring(credentials, placeholder_key) if credentials else None

        @lru_cache(cached_hosts)
        def keyring(host: Host) -> Keyring | None:
            return keyring_of(tuple(x for x in policy.credentials if x.covers(host)))

        self.keyring = keyring if policy.credentials else None
