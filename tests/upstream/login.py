"""What the upstream proxy asks for."""

from base64 import b64encode
from urllib.parse import unquote

USER, PASSWORD = "alice", "p@ss:w/rd?>>>???~~~"  # its base64 holds both + and /
LOGIN = b64encode(f"{USER}:{PASSWORD}".encode()).decode()

assert {"+", "/"} <= set(LOGIN)


def assert_no_login(text):
    text = unquote(text)
    assert PASSWORD not in text
    assert [x for x in range(0, len(LOGIN) - 8, 4) if LOGIN[x : x + 8] in text] == []
