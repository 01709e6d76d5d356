"""The reply reader, on any bytes cut in any way."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egressgate.parity.engine.reply import read_reply
from tests.support.messages import CHUNKED, LAST_CHUNK, chunk, response


class Peer:
    """Sends its bytes a few at a time, and then stays silent."""

    def __init__(self, data, step):
        self.data, self.step = data, step

    def settimeout(self, seconds):
        pass

    def recv(self, _):
        if not self.data:
            raise TimeoutError
        piece, self.data = self.data[: self.step], self.data[self.step :]
        return piece


def read(data, step=4096):
    return read_reply(Peer(data, step), lambda: 1, ["api.example.com"])


CHUNKED_403 = response(headers=CHUNKED, status=403)
starts = [b"", b"HTTP/1.1 403 No\r\n", b"HTTP/1.1 100 Go\r\n\r\n", CHUNKED_403]
pieces = [b"\r\n", b"\n", b"-", b"f" * 20, b"0", b" ", b"A: \x1b", b"Content-Length: ", b"\xff"]


@given(
    st.sampled_from(starts), st.lists(st.sampled_from(pieces) | st.binary(min_size=1), min_size=1)
)
def test_any_bytes_give_a_sighting_in_our_own_words(start, rest):
    sighting = read(start + b"".join(rest))
    assert sighting.detail in (
        f"HTTP {sighting.http_status}",
        "something answered, but not in HTTP",
    )


@given(st.integers(1, 80), st.booleans(), st.booleans())
def test_cuts_framing_and_interim_replies_change_nothing(step, is_chunked, has_interim):
    plain = response(b"Not to API.example.com", status=403)
    chunked = CHUNKED_403 + chunk(b"Not to API.exa") + chunk(b"mple.com") + LAST_CHUNK
    interim = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" * has_interim
    sighting = read(interim + (chunked if is_chunked else plain), step)
    assert sighting == read(plain)
    assert sighting.names_host


@pytest.mark.parametrize(
    "data",
    [
        CHUNKED_403 + b"-" + b"f" * 20 + b"\r\nx",
        b"HTTP/1.1 403 No\r\nA: b\x0bC: d\r\n\r\n",
        b"HTTP/1.1 403 No\r\nContent-Length: " + b"9" * 30 + b"\r\n\r\n",
    ],
)
def test_a_malformed_403_is_still_a_403(data):
    assert read(data).http_status == 403


def test_an_endless_body_is_left_unread():
    peer = Peer(b"HTTP/1.1 403 No\r\n\r\n" + b"x" * 1_000_000, 4096)
    assert read_reply(peer, lambda: 1, []).http_status == 403
    assert len(peer.data) > 900_000


def test_one_page_has_one_fingerprint_whatever_it_quotes():
    def fingerprint(text):
        return read(response(text, status=403)).fingerprint

    first = fingerprint(b"<p>https://api.example.com/ is denied at 10:01. Mail it@example.com</p>")
    assert first == fingerprint(
        b"<p>http://example.net/ is denied at 9:59. Mail it@example.com</p>"
    )
    assert first != fingerprint(b"<p>Log in first</p>")
