"""A sandbox's identity: a JWT (RFC 7519), signed with a key that the proxies share."""

import binascii
import math
import re
from base64 import b64decode
from time import time
from typing import NamedTuple

import jwt

from egressgate.files.token_keys import ALGORITHM

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}")
"""A sandbox's. It goes into the log and into URLs."""
MAX_FIELD = 4096
"""Of `Proxy-Authorization`. Valid ones are remembered whole."""
EXPIRED = "the token has expired"

_INVALID = "the token is not valid"
_AUDIENCE = "egressgate"


class Claims(NamedTuple):
    sandbox: str
    environment: str
    expires: float
    key: bytes


class BadToken(Exception):
    """The message never quotes the token."""


def sign(key: bytes, sandbox: str, environment: str, seconds: float) -> str:
    expires = math.ceil(time() + seconds)
    claims = {"sub": sandbox, "env": environment, "exp": expires, "aud": _AUDIENCE}
    return jwt.encode(claims, jwt.Key.load(key, ALGORITHM))


def verify(field: bytes | None, keys: tuple[bytes, ...]) -> Claims:
    """Read a `Proxy-Authorization` field: Basic with the token as its password, or Bearer."""
    token = _token_in(field)
    for key in keys:
        try:
            bound = jwt.Key.load(key, ALGORITHM)  # it verifies no other algorithm
            claims = jwt.decode(
                token, bound, audience=_AUDIENCE, options={"require": ["exp", "sub"]}
            )
            expires = float(claims["exp"])
        except jwt.InvalidSignatureError:
            continue
        except jwt.ExpiredSignatureError:
            raise BadToken(EXPIRED) from None
        except jwt.PyJWTError, RecursionError, OverflowError, TypeError:
            break
        if NAME.fullmatch(claims["sub"]) and isinstance(claims.get("env"), str):
            return Claims(claims["sub"], claims["env"], expires, key)
    raise BadToken(_INVALID)


def _token_in(field: bytes | None) -> bytes:
    scheme, _, value = (field or b"").partition(b" ")
    if field and len(field) > MAX_FIELD:
        raise BadToken(_INVALID)
    if scheme.lower() == b"bearer":
        return value.strip()
    if scheme.lower() != b"basic":
        raise BadToken("there is no token")
    try:
        return b64decode(value).rpartition(b":")[2]
    except binascii.Error:
        raise BadToken(_INVALID) from None
