"""Reading tokens, and counting the connections of those who show them."""

import json
import math
from base64 import urlsafe_b64encode

import jwt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from egressgate.gate.clients import Clients
from egressgate.gate.tokens import NAME, BadToken, sign, verify
from egressgate.settings import Settings

KEY = b"k" * 64
CLAIMS = {"sub": "job-1", "env": "api", "aud": "egressgate", "exp": 2**40}
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=5) | st.just("HS256"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)


def bearer(token):
    return f"Bearer {token}".encode()


@given(st.from_regex(NAME, fullmatch=True), st.text(min_size=1, max_size=100))
def test_what_is_signed_is_read_back_with_any_of_the_keys(sandbox, environment):
    claims = verify(bearer(sign(KEY, sandbox, environment, 60)), (b"o" * 32, KEY))
    assert (claims.sandbox, claims.environment, claims.key) == (sandbox, environment, KEY)


@pytest.mark.parametrize(
    "change",
    [
        *({name: None} for name in CLAIMS),
        *({"exp": x} for x in (math.inf, math.nan, [], 10**400)),
        *({"sub": x} for x in (7, "", "a\nb", "x" * 129)),
        {"env": ["api"]},
        {"aud": "another service"},
        {"nbf": 2**40},
        {"padding": "x" * 4096},
    ],
    ids=lambda change: str(change)[:24],
)
def test_a_good_signature_does_not_excuse_bad_claims(change):
    claims = {name: x for name, x in (CLAIMS | change).items() if x is not None}
    with pytest.raises(BadToken):
        verify(
            bearer(jwt.api_jws.encode(json.dumps(claims).encode(), jwt.Key.load(KEY, "HS256"))),
            (KEY,),
        )


def test_only_one_algorithm_is_taken():
    assert verify(bearer(jwt.encode(CLAIMS, jwt.Key.load(KEY, "HS256"))), (KEY,)).sandbox == "job-1"
    with pytest.raises(BadToken):
        verify(bearer(jwt.encode(CLAIMS, jwt.Key.load(KEY, "HS512"))), (KEY,))


@given(st.dictionaries(st.sampled_from(["alg", "kid", "crit", "b64", "typ"]), VALUES), st.binary())
def test_garbage_is_a_bad_token_and_no_other_error(header, junk):
    rest = sign(KEY, "job-1", "api", 60).partition(".")[2]
    forged = f"{urlsafe_b64encode(json.dumps(header).encode()).decode().rstrip('=')}.{rest}"
    for field in (bearer(forged), b"Basic " + junk, b"Bearer " + junk, junk):
        with pytest.raises(BadToken):
            verify(field, (KEY,))


def test_connections_past_a_sandbox_s_limit_count_against_their_address():
    clients = Clients(Settings())
    clients.keys, clients.limit = (KEY,), 2
    source = clients.get("127.0.0.1")
    source.usage.connections = 5
    sandbox = clients.identify(source, bearer(sign(KEY, "job-1", "api", 60)))
    moved = [clients.move(source, sandbox) for _ in range(5)]
    assert [x is sandbox for x in moved] == [True, True, False, False, False]
    assert (sandbox.usage.connections, source.usage.connections) == (2, 3)
    assert clients.count_connections() == 5
