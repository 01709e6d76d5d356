"""The benchmark gives no figure for work that was done wrongly."""

import json
import socket
import sys
from collections import Counter

import pytest

if sys.platform != "linux":
    pytest.skip("the benchmark needs Linux", allow_module_level=True)

from bench import loop
from bench.client import Client, hello
from bench.errors import WrongAnswer
from bench.ledger import Ledger
from bench.nginx import BULK_SIZE, SMALL_BODY
from bench.stream import Stream

HOST = "api.example.com"
ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


def reply(status, body, length=None):
    return b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%b" % (status, length or len(body), body)


def ask(method, answer):
    """Run one exchange against a proxy that has said `answer` and will say no more."""
    ours, theirs = socket.socketpair()
    with Stream(ours) as stream, theirs:
        ours.setblocking(False)
        theirs.sendall(answer)
        theirs.shutdown(socket.SHUT_WR)
        loop.run([method(Client(("127.0.0.1", 0)), stream, HOST)], 10)


def test_right_answers_pass():
    ask(Client.get, reply(200, SMALL_BODY))
    ask(Client.refused_connect, reply(403, b"no"))
    ask(Client.open_tunnel, ESTABLISHED + hello(HOST))


WRONG_ANSWERS = {
    "refused": (Client.get, reply(403, SMALL_BODY), "expected status 200"),
    "short body": (Client.get, reply(200, SMALL_BODY[1:]), "expected a body of 1024"),
    "other body": (Client.get, reply(200, SMALL_BODY[::-1]), "body was changed"),
    "long body": (Client.get, reply(200, SMALL_BODY) + b"more", "4 bytes too many"),
    "silence": (Client.get, b"", "ended early"),
    "cut download": (Client.download, reply(200, b"part", BULK_SIZE), "bytes early"),
    "request let through": (Client.refused_get, reply(200, b"ok"), "expected status 403"),
    "tunnel let through": (Client.refused_connect, ESTABLISHED, "expected status 403"),
    "other hello": (Client.open_tunnel, ESTABLISHED + hello(HOST)[::-1], "hello .* was changed"),
}


@pytest.mark.parametrize("case", WRONG_ANSWERS)
def test_a_wrong_answer_fails(case):
    method, answer, complaint = WRONG_ANSWERS[case]
    with pytest.raises(WrongAnswer, match=complaint):
        ask(method, answer)


def allow(number):
    fields = {"decision": "allow", "kind": "http", "client": "127.0.0.1"}
    return json.dumps({"event": "decision", "id": f"p-{number}", **fields})


def close(number):
    return json.dumps({"event": "close", "id": f"p-{number}"})


def check_two_requests(path, lines):
    path.write_text("\n".join(lines))
    ledger = Ledger()
    ledger.read(path)
    ledger.check(Counter({("allow", "http"): 2}))


def test_a_whole_log_passes(tmp_path):
    check_two_requests(tmp_path / "log", [allow(1), allow(2), close(2), close(1)])


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ([allow(1), close(1)], "but the load sent"),
        ([allow(1), close(1), allow(3), close(3)], "p-3 in place of p-2"),
        ([allow(1), close(1), allow(2)], "no close for 1 allows"),
        ([allow(1), close(1), allow(2), close(2), close(2)], "not open"),
        ([allow(1), close(1), allow(2), close(2)[:-3]], "broken line"),
    ],
)
def test_a_wrong_log_fails(tmp_path, lines, complaint):
    with pytest.raises(WrongAnswer, match=complaint):
        check_two_requests(tmp_path / "log", lines)
