"""However a stream is cut up, a filter gives what it gives for the whole."""

import re
import zlib
from base64 import b64encode
from itertools import pairwise

import h11
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wsproto.frame_protocol import FrameProtocol

from egressgate.rules.vault import Credential
from egressgate.wire.head import CHUNKED, BadMessage
from egressgate.wire.secrets.body import FilteredBody
from egressgate.wire.secrets.decode import Decoder
from egressgate.wire.secrets.keyring import Keyring, Swap
from egressgate.wire.secrets.messages import (
    MAX_COMPRESSED_MESSAGE,
    GrpcMessages,
    WebSocketMessages,
)
from egressgate.wire.secrets.replace import Replacer
from egressgate.wire.secrets.scrub import Scrub
from egressgate.wire.secrets.text import Text
from tests.support.messages import LAST_CHUNK, chunk
from tests.vault.codings import CODINGS


def texts(least, most):
    """From so few letters that they overlap in every way."""
    return st.text("ab\n", min_size=least, max_size=most).map(str.encode)


BODIES = texts(0, 40)
PAIRS = st.dictionaries(texts(1, 5), texts(0, 7), min_size=1, max_size=4)
CUTS = st.lists(st.integers(0, 90), max_size=12) | st.just(range(200))


def exact(pairs):
    return {Text(old): new for old, new in pairs.items()}


def replaced(pairs, data):
    pattern = b"|".join(sorted(pairs, key=len, reverse=True))
    return re.sub(pattern, lambda match: pairs[match[0]], data)


def cut_up(data, cuts):
    return [data[a:b] for a, b in pairwise([0, *sorted(cuts), None])]


def run(through, pieces):
    return b"".join([*(x for piece in pieces for x in through.feed(piece)), *through.end()])


@settings(max_examples=300)
@given(PAIRS, BODIES, CUTS)
def test_replacing(pairs, data, cuts):
    assert run(Replacer(exact(pairs)), cut_up(data, cuts)) == replaced(pairs, data)
    assert Replacer(exact(pairs)).whole(data) == replaced(pairs, data)


@given(st.lists(texts(22, 26), min_size=1, max_size=3), st.data())
def test_replacing_long_texts(long, data):
    pairs = dict.fromkeys(long, b"!")
    body = b"".join(data.draw(st.lists(st.sampled_from(long) | texts(0, 3), max_size=5)))
    assert run(Replacer(exact(pairs)), cut_up(body, data.draw(CUTS))) == replaced(pairs, body)


@given(PAIRS, BODIES)
def test_nothing_is_held_back_after_a_space(pairs, data):
    assert b"".join(Replacer(exact(pairs)).feed(data + b" ")) == replaced(pairs, data + b" ")


@given(st.sampled_from(sorted(CODINGS)), PAIRS, BODIES, CUTS)
def test_decoding(name, pairs, data, cuts):
    coding, compress = CODINGS[name]
    _, through, _ = Scrub(exact(pairs)).body(b"\r\nContent-Encoding: " + coding.encode(), CHUNKED)
    assert run(through, cut_up(compress(data), cuts)) == replaced(pairs, data)


@given(PAIRS, BODIES, CUTS, CUTS, st.booleans(), st.booleans())
def test_framing_as_another_parser_reads_it(pairs, data, chunks, cuts, is_chunked, collect):
    framed = b"".join(map(chunk, filter(None, cut_up(data, chunks)))) + LAST_CHUNK
    wire, length = (framed, CHUNKED) if is_chunked else (data, len(data))
    head = b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1"
    body = FilteredBody(head, length, Replacer(exact(pairs)), collect=collect)
    reader, pieces = h11.Connection(h11.SERVER), iter(cut_up(wire + b"next", cuts))
    while body.rest is None:
        if output := body.feed(b"" if body.has_more else next(pieces)):
            reader.receive_data(output)
    assert body.rest + b"".join(pieces) == b"next"
    _, *content, end = iter(reader.next_event, h11.NEED_DATA)
    assert isinstance(end, h11.EndOfMessage)
    assert b"".join(x.data for x in content) == replaced(pairs, data)


def grpc_message(data, is_compressed=False):
    data = zlib.compress(data, wbits=31) if is_compressed else data
    return bytes([is_compressed]) + len(data).to_bytes(4) + data


@given(PAIRS, st.lists(st.tuples(BODIES, st.booleans()), max_size=3), CUTS)
def test_grpc_messages(pairs, messages, cuts):
    wire = b"".join(grpc_message(*x) for x in messages)
    masks = {secret: b"*" * len(secret) for secret in pairs}
    expected = b"".join(grpc_message(replaced(masks, x)) for x, _ in messages)
    assert run(GrpcMessages(exact(pairs), b"gzip"), cut_up(wire, cuts)) == expected


@pytest.mark.parametrize(
    ("kind", "coding", "last"),
    [
        (b"grpc-web+proto", b"grpc-encoding", 0x80),
        (b"connect+json", b"connect-content-encoding", 2),
    ],
)
def test_grpcs_relatives_keep_their_flags(kind, coding, last):
    def marked(message):
        return bytes([message[0] | last]) + message[1:]

    fields = b"\r\nContent-Type: application/%b\r\n%b: gzip" % (kind, coding)
    _, through, _ = Scrub(exact({b"secret": b"placeholder"})).body(fields, CHUNKED)
    sent = [marked(grpc_message(b"a secret", is_compressed)) for is_compressed in (False, True)]
    assert run(through, sent) == marked(grpc_message(b"a ******")) * 2


@pytest.mark.parametrize(
    ("coding", "size"), [(b"snappy", 1), (b"gzip", MAX_COMPRESSED_MESSAGE + 1)]
)
def test_a_grpc_message_that_cannot_be_searched(coding, size):
    with pytest.raises(BadMessage):
        run(GrpcMessages(exact({b"a": b"b"}), coding), [grpc_message(bytes(size), True)])


@given(PAIRS, st.lists(st.lists(texts(0, 9), min_size=1, max_size=3), max_size=3), CUTS)
def test_websocket_messages(pairs, messages, cuts):
    server, client, wire = FrameProtocol(False, []), FrameProtocol(True, []), b""
    for parts in messages:
        for number, part in enumerate(parts, 1):
            wire += server.ping() + server.send_data(part, fin=number == len(parts))
    client.receive_bytes(run(WebSocketMessages(exact(pairs)), cut_up(wire, cuts)))
    frames = (x for x in client.received_frames() if not x.opcode.iscontrol())
    received = b"".join(x.payload + b"|" * x.message_finished for x in frames)
    assert received == b"".join(replaced(pairs, b"".join(x)) + b"|" for x in messages)


def test_a_body_that_decodes_to_nothing_lets_others_have_their_turn():
    through = Decoder(b"gzip", Replacer(exact({b"a": b"b"})))
    body = FilteredBody(b"HTTP/1.1 200 OK", 10**9, through)
    body.feed(zlib.compress(b"", wbits=31) * 3000)
    assert body.has_more


def swap_for(secret):
    """And the placeholder."""
    credential = Credential("KEY", None, secret=secret)
    return Swap(Keyring([credential], b""), is_https=True), credential.placeholder(b"").encode()


@given(st.binary(min_size=1, max_size=12))
def test_no_secret_changes_a_heads_lines(secret):
    swap, placeholder = swap_for(secret)
    login = b64encode(b"user:" + placeholder)
    fields = swap.request_fields(b"\r\nX-Key: %b\r\nAuthorization: Basic %b" % (placeholder, login))
    assert len(re.split(rb"\r\n|[\0\r\n]", fields)) == 4
    assert b64encode(b"user:" + secret) in fields


def test_host_is_never_swapped():
    swap, placeholder = swap_for(b"secret")
    host = b"\r\nHost: %b.example.com" % placeholder
    assert swap.request_fields(host).startswith(host)


def test_a_head_that_would_swell_is_not_swapped():
    swap, placeholder = swap_for(b"s" * 16_000)
    assert len(swap.request_fields(b"\r\nX-Key: " + placeholder * 1000)) < 64 * 1024
    assert swap.used is None


@given(st.sampled_from([8, 23, 24, 40]), st.data())
def test_what_is_held_back_does_not_tell_a_right_guess_from_a_wrong_one(size, data):
    rest = st.text("abc", min_size=size - 2, max_size=size - 2).map(str.encode)
    secret, other = (b"ab" + data.draw(rest) for _ in range(2))
    guess = b"chosen text " + secret[: data.draw(st.integers(0, size - 1))]
    passed = [b"".join(Replacer(exact({x: b"placeholder"})).feed(guess)) for x in (secret, other)]
    assert passed[0] == passed[1]


@given(st.text("aé€😀 "))
def test_holding_back_splits_no_character(text):
    passed = b"".join(Replacer(exact({b"secret": b"placeholder"})).feed(text.encode()))
    assert text.startswith(passed.decode())


def test_repeated_fields_are_swapped_logged_and_scrubbed_as_the_first_were():
    credential = Credential("KEY", None, secret=b"a-long-enough-secret")
    keyring = Keyring([credential], b"")
    fields = b"\r\nAuthorization: Basic " + b64encode(b"u:" + credential.placeholder(b"").encode())
    first, again, plain = (Swap(keyring, is_https=x) for x in (True, True, False))
    assert first.request_fields(fields) == again.request_fields(fields)
    assert (again.used, again.back) == (("KEY",), first.back)
    assert plain.request_fields(fields).startswith(fields)
