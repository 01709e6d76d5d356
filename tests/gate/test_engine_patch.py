"""A patch to mitmproxy that cannot apply stops start-up: the engine would dial for itself."""

import pytest

from tests.listener.tools import planted

CHANGES = {
    "rewritten": "ConnectionHandler.open_connection = lambda self, command: None",
    "removed": "del ConnectionHandler.open_connection",
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_engine_that_connects_in_another_way_stops_start_up(launch, tmp_path, change):
    code = f"from mitmproxy.proxy.server import ConnectionHandler\n{CHANGES[change]}\n"
    proxy = launch(env=planted(tmp_path, code), must_start=False)
    assert proxy.port is None, "the proxy listened"
    status = proxy.process.wait()
    assert status == 2 if proxy.way == "serve" else status != 0
    assert "egressgate cannot guard" in proxy.process.output
