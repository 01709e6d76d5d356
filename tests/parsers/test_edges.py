"""Limits, and single inputs that the parsers once got wrong."""

import sys

import pytest

from egressgate.wire.chunked import ChunkedBody
from egressgate.wire.head import MAX_HEAD, BadMessage
from egressgate.wire.request import Inside, parse_request
from tests.parsers.invariants import check_reply, check_request
from tests.parsers.samples import ASKED
from tests.support.messages import request
from tests.support.policies import API


@pytest.mark.parametrize("step", [1000, MAX_HEAD - 2, MAX_HEAD - 1, MAX_HEAD])
@pytest.mark.parametrize("excess", [0, 1])
def test_the_head_limit_is_exact_however_the_head_is_cut(excess, step):
    url = f"http://{API}/"
    padding = "a" * (MAX_HEAD + excess - len(request(url, {"Padding": ""})))
    head = request(url, {"Padding": padding})
    assert (check_request(head, range(0, len(head), step)) is None) == bool(excess)


@pytest.mark.parametrize("line", ["GET *@blocked.example.net/", "OPTIONS *.example.net/", "GET *"])
def test_a_target_in_a_tunnel_is_a_path_or_the_lone_asterisk_of_options(line):
    """An origin that joins `Host` and the target into a URL would read another name there."""
    with pytest.raises(BadMessage):
        parse_request(f"{line} HTTP/1.1\r\nHost: {API}\r\n\r\n".encode(), Inside(API, 80))


def test_a_connect_without_a_version_has_one_outcome_however_it_is_cut():
    """llhttp takes this for a whole HTTP/0.9 request, and checks nothing after it."""
    data = b"CONNECT api.example.com:443\n\r\n\x16\x03\x01"
    assert check_request(data, range(len(data))) is None


@pytest.mark.parametrize("byte", [b"\0", b"\x0b", b"\x1b", b"\x7f"])
def test_a_control_character_in_a_reason_phrase_is_not_passed_on(byte):
    """RFC 9112, 4."""
    reply = check_reply(b"HTTP/1.1 200 O%bK\r\n\r\n" % byte, [], ASKED[0])
    assert reply is None or byte not in reply.head


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"a\r\n\r\n"])
def test_empty_lines_inside_a_chunk_do_not_each_cost_a_call(line_end):
    """Or one read of them would hold up every other client."""
    body, content, calls = ChunkedBody(unchunk=True), line_end * 10_000, []
    data, before = b"%x\r\n%b\r\n" % (len(content), content), sys.getprofile()
    sys.setprofile(lambda *_: calls.append(None))
    try:
        output = body.feed(data)
    finally:
        sys.setprofile(before)
    assert output == content
    assert len(calls) < 1000
