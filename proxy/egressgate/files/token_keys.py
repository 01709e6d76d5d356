"""The keys that sandboxes' tokens are signed with: one a line. The first signs, and all verify."""

from pathlib import Path

from jwt import InvalidKeyError, Key

from egressgate.files.problems import Report
from egressgate.files.text import read_text

ALGORITHM = "HS256"
MIN_KEY_BYTES = 32  # RFC 7518, 3.2
MAX_KEYS = 16

_HOW = "Make one with `openssl rand -hex 32`."


def read_token_keys(path: Path) -> tuple[bytes, ...]:
    report = Report(str(path))
    keys: list[bytes] = []
    for number, line in enumerate(read_text(path, report).splitlines(), 1):
        if not (key := line.strip()) or key.startswith("#"):
            continue
        if len(key) < MIN_KEY_BYTES or not key.isascii() or " " in key:
            raise report.fatal(
                number, f"A key is {MIN_KEY_BYTES} or more random characters, with no space. {_HOW}"
            )
        try:
            Key.load(key, ALGORITHM)
        except InvalidKeyError:
            raise report.fatal(number, f"A JWK or a public key cannot be used. {_HOW}") from None
        keys.append(key.encode())
    if not 0 < len(keys) <= MAX_KEYS:
        raise report.fatal(None, f"The file must hold from 1 to {MAX_KEYS} keys. {_HOW}")
    return tuple(keys)
