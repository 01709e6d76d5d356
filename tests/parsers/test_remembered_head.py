"""A connection's parser remembers its last head. That must never change a result."""

from hypothesis import given
from hypothesis import strategies as st

from egressgate.wire.head import BadMessage
from egressgate.wire.request import Inside, RequestParser, parse_request
from tests.support.policies import API, BLOCKED

paths = st.one_of(
    st.binary(max_size=6).map(lambda x: b"/" + x),
    st.text("/?#*@:%. a~", max_size=6).map(str.encode),
    st.just(f"/ HTTP/1.1\r\nHost: {BLOCKED}\r\nX: /".encode()),
    st.just(f".{BLOCKED}/".encode()),
)
fields = st.sampled_from(
    [b"", b"Content-Length: 3\r\n", b"Connection: upgrade\r\nUpgrade: h2c\r\n"]
)


def outcome(parse, *arguments):
    try:
        return parse(*arguments)
    except BadMessage:
        return None


@given(st.sampled_from([None, Inside(API, 80)]), fields, st.lists(paths, min_size=1, max_size=8))
def test_a_head_parses_the_same_whatever_came_before(tunnel, extra, targets):
    parser = RequestParser(tunnel)
    start = b"" if tunnel else f"http://{API}".encode()
    for path in [b"/", *targets]:
        head = b"PUT %b%b HTTP/1.1\r\nHost: %b\r\n%b\r\n" % (start, path, API.encode(), extra)
        request = outcome(parser.parse, head)
        assert request == outcome(parse_request, head, tunnel)
        if request:
            request.upgrade = None  # as the gate does
