"""The engine's HTTP/1, where it shares its flows' life with HTTP/2."""

import pytest

from tests.support.decision_log import has
from tests.support.marks import mitmdump_only
from tests.support.messages import Request, request, response
from tests.support.origins import TcpOrigin


@mitmdump_only
@pytest.mark.parametrize("opened", [False])
def test_an_upload_that_goes_on_after_its_reply_is_counted(proxy):
    def answer_at_once(stream):
        Request(stream).stream.send(response(b"accepted")).read_to_end()

    with TcpOrigin(answer_at_once) as origin:
        url = f"http://{origin.authority()}/"
        reply = proxy.ask(request(url, {"Content-Length": 9000}, "POST"))
        assert reply.body == b"accepted"
        proxy.catch_up()
        reply.stream.send(bytes(9000))
        has(closed := proxy.log.close_of(method="POST"), status=200, error=None)
    assert closed["bytes_up"] > 9000
