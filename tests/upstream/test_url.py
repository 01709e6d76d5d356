from base64 import b64decode
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egressgate.rules.upstream import parse_upstream


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("proxy.example.com:3128", ("proxy.example.com", 3128, b"")),
        ("HTTP://Proxy.example.com/\n", ("proxy.example.com", 80, b"")),
        ("http://a:p@s/s@[::1]:8080", ("::1", 8080, b"a:p@s/s")),
        ("http://CORP%5Ca@localhost:1", ("localhost", 1, b"CORP\\a:")),
    ],
)
def test_the_forms_that_people_write(text, expected):
    upstream = parse_upstream(text)
    assert (upstream.host, upstream.port, b64decode(upstream.login)) == expected


@pytest.mark.parametrize(
    "text", ["https://a:SECRET@h:1", "socks5://a:SECRET@h", "a:SECRET", "a:SECRET@h:1/path", ""]
)
def test_an_error_does_not_quote_the_password(text):
    with pytest.raises(ValueError, match=r"^write http://HOST:PORT") as error:
        parse_upstream(text)
    assert "SECRET" not in str(error.value)


@given(st.text(min_size=1))
def test_any_password_survives_percent_encoding_and_is_not_shown(password):
    upstream = parse_upstream(f"http://user:{quote(password, safe='')}@proxy.example.com:1")
    assert b64decode(upstream.login).decode() == f"user:{password}"
    assert upstream.login.decode() not in repr(upstream)
