"""A secret is found whichever of its characters an encoder chose to escape."""

import html
import json
from base64 import b64encode, urlsafe_b64encode
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from egressgate.wire.secrets.replace import Replacer
from egressgate.wire.secrets.text import echoes
from tests.vault.test_properties import CUTS, cut_up, run

ODD = "ab1-_?~/ +%\"'\\&<=é😀\n"
ENCODERS = [
    str,
    str.strip,
    json.dumps,
    lambda x: json.dumps(x, ensure_ascii=False).replace("/", "\\/"),
    quote,
    quote_plus,
    lambda x: quote(quote(x, ""), ""),
    html.escape,
    lambda x: b64encode(x.encode()).decode(),
    lambda x: quote(b64encode(f"a{x}z".encode()), ""),
    lambda x: urlsafe_b64encode(f"ab{x}".encode()).decode(),
]
ESCAPES = [
    str,
    lambda x: "".join(f"%{byte:02x}" for byte in x.encode()),
    lambda x: "".join(f"%{byte:02X}" for byte in x.encode()),
    lambda x: f"\\u{ord(x):04X}" if ord(x) < 0x10000 else json.dumps(x)[1:-1],
    lambda x: f"&#{ord(x)};",
    lambda x: f"&#x{ord(x):x};",
]


def scrubber(secret):
    return Replacer(dict.fromkeys(echoes(secret.encode()), b"PLACEHOLDER"))


@given(st.text(ODD, max_size=12), st.sampled_from(["", " ", "\n"]))
def test_the_usual_encoders(middle, around):
    secret = f"{around}sk-live-{middle}-4f9a{around}"
    through = scrubber(secret)
    for encode in ENCODERS:
        assert b"PLACEHOLDER" in through.whole(encode(secret).encode())
    assert b"".join(through.feed(b"data: .\n\n")) == b"data: .\n\n"


@settings(max_examples=200)
@given(
    st.sampled_from(["", "-----BEGIN "]),
    st.text(ODD, min_size=1, max_size=30).map(lambda x: f"{x}z".strip()),
    st.data(),
    CUTS,
)
def test_any_mixture_of_escapes_cut_anywhere(armour, rest, data, cuts):
    secret = armour + rest
    echo = "".join(
        x if x.isascii() and x.isalnum() else data.draw(st.sampled_from(ESCAPES))(x) for x in secret
    )
    assert run(scrubber(secret), cut_up(f"({echo})".encode(), cuts)) == b"(PLACEHOLDER)"


@pytest.mark.parametrize(
    ("secret", "echo"),
    [
        ("Xk9!mQ2@vL7&pR4z", "Xk9!mQ2%40vL7%26pR4z"),  # JavaScript's encodeURIComponent
        ("Xk9!mQ2@vL7&pR4z", r"Xk9!mQ2@vL7\u0026pR4z"),  # Go's JSON
        ("c2Vj+mV0/Q==", r"c2Vj\u002BmV0/Q\u003d\u003d"),
        ("sk-live_4f9a", "sk%2Dlive%5F4f9a"),
    ],
)
def test_other_languages_encoders(secret, echo):
    assert scrubber(secret).whole(echo.encode()) == b"PLACEHOLDER"


@pytest.mark.parametrize("text", [b"data: git push --force\n\n", b"--- step 1 of 3\n"])
def test_an_armoured_key_holds_back_no_other_dashes(text):
    key = "-----BEGIN PGP PRIVATE KEY BLOCK-----\n\nlQOYBF\n-----END PGP PRIVATE KEY BLOCK-----"
    assert b"".join(scrubber(key).feed(text)) == text


@given(st.sampled_from([8, 23, 24, 40]), st.data())
def test_what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one(size, data):
    rest = st.text("abc", min_size=size - 4, max_size=size - 4)
    secret, other = (f"sk-a{data.draw(rest)}" for _ in range(2))
    guess = b"chosen text " + secret[: data.draw(st.integers(0, size - 1))].encode()
    passed = [b"".join(scrubber(x).feed(guess)) for x in (secret, other)]
    assert passed[0] == passed[1]


@pytest.mark.parametrize("part", ["\\", "\\/", '\\"', "%25", "&amp;"])
def test_a_secret_full_of_escapes_is_found_and_its_near_miss_is_given_up_on(part):
    secret = f"key{part * 200}z"
    for encode in ENCODERS:
        echo = encode(secret).encode()
        assert b"PLACEHOLDER" in scrubber(secret).whole(echo)
        assert scrubber(secret).whole(echo[:-9]) == echo[:-9]
