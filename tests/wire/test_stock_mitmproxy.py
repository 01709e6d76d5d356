"""What only the addon script has to cope with, inside mitmproxy's own programs."""

import json
import shutil
from contextlib import closing

import pytest

from tests.support import messages
from tests.support.marks import mitmdump_only
from tests.support.messages import Reply
from tests.support.origins import HELLO
from tests.support.policies import API, BLOCKED
from tests.support.ports import reserved_port
from tests.support.proxy import ADDON, echoes
from tests.support.stream import Stream
from tests.support.tls import client_hello
from tests.support.waiting import wait_until


@mitmdump_only
@pytest.mark.parametrize(
    ("text", "news"),
    [
        pytest.param("def broken(:\n", "Loading script", id="broken"),
        pytest.param("", "Loading script", id="emptied"),
        pytest.param(ADDON.read_text() + "\n", "Loading script", id="reloaded"),
        pytest.param(None, "Removing script", id="deleted"),
    ],
)
def test_the_policy_outlives_the_script(launch, origin, tcp_origin, tmp_path, text, news):
    script = tmp_path / "egress.py"
    shutil.copy(ADDON, script)
    proxy = launch(addon=script)
    proxy.expects_traceback = "broken" in (text or "")
    tunnel = proxy.echo_tunnel(tcp_origin)

    before = proxy.process.output.count(news)
    script.unlink() if text is None else script.write_text(text)
    wait_until(lambda: proxy.process.output.count(news) > before, "mitmdump to notice")

    assert proxy.get(origin.url(BLOCKED)).refusal == (403, "host_not_allowed")
    assert proxy.connect(origin.authority(BLOCKED)).refusal == (403, "host_not_allowed")
    proxy.tunnel(origin.authority(API)).send(client_hello(BLOCKED)).read_until_cut()
    assert origin.everything_received() == b""
    assert len(proxy.log.decisions(host=BLOCKED)) == 3
    assert proxy.get(origin.url(API)).body == HELLO
    assert echoes(tunnel)


@pytest.mark.parametrize("way", ["mitmweb"])
def test_mitmweb_shows_the_verdict_on_each_flow_and_is_out_of_reach(launch, origin):
    with reserved_port() as web_port:
        web = ["--web-host", "127.0.0.1", "--web-port", web_port, "--no-web-open-browser"]
        proxy = launch(arguments=[*web, "--set", "web_password=for-tests"])
        proxy.wait_for_message("Web server listening")
    assert proxy.get(origin.url(API)).body == HELLO
    assert proxy.get(origin.url(BLOCKED)).status == 403

    headers = {"Host": f"127.0.0.1:{web_port}", "Authorization": "Bearer for-tests"}
    with closing(Stream.dial(web_port)) as browser:
        flows = json.loads(Reply(browser.send(messages.request("/flows", headers))).body)
    comments = {flow["request"]["host"]: flow["comment"] for flow in flows}
    assert "allowed_host" in comments[API]
    assert "host_not_allowed" in comments[BLOCKED]
    assert proxy.connect(f"{API}:{web_port}").refusal == (403, "private_dest_ip")


@mitmdump_only
def test_a_refusal_by_an_earlier_addon_stands(launch, origin, tmp_path):
    script = tmp_path / "first.py"
    script.write_text(
        "from mitmproxy import ctx, http\n"
        "class Refuser:\n"
        "    def requestheaders(self, flow):\n"
        "        flow.response = http.Response.make(451)\n"
        "def load(loader):\n"
        "    ctx.master.addons.chain.insert(0, Refuser())\n"
    )
    proxy = launch(arguments=["-s", script])
    assert proxy.get(origin.url(API)).status == 451
    assert origin.dialled() == 0
    assert proxy.log.wait_for("close")["status"] == 451


@mitmdump_only
@pytest.mark.parametrize("option", ["proxyauth=any", "ssl_insecure=true"])
def test_an_option_that_would_undo_a_guard_stops_start_up(launch, option):
    proxy = launch(arguments=["--set", option], must_start=False)
    assert proxy.port is None
    assert f"does not run with mitmproxy's option {option.split('=')[0]}" in proxy.process.output


SLOW_START = """
import asyncio
from mitmproxy.master import Master

async def running(self, working=Master.running):
    await asyncio.sleep(1)
    await working(self)

Master.running = running
"""


@mitmdump_only
def test_a_client_that_comes_before_start_up_ends_meets_every_guard(launch, tmp_path):
    """mitmproxy listens first, and only then tells its addons on which ports."""
    (tmp_path / "sitecustomize.py").write_text(SLOW_START)
    proxy = launch(env={"PYTHONPATH": tmp_path})
    assert proxy.connect(f"{API}:{proxy.port}").refusal == (403, "private_dest_ip")


LATE_LOAD = """
from mitmproxy import ctx

def running():
    ctx.master.event_loop.call_soon(lambda: ctx.options.update(scripts=[{addon!r}]))
"""


@mitmdump_only
def test_the_addon_can_join_a_mitmproxy_that_is_running(launch, tmp_path, origin):
    (loader := tmp_path / "loader.py").write_text(LATE_LOAD.format(addon=str(ADDON)))
    proxy = launch(addon=loader)
    proxy.log.wait_for("policy")
    assert proxy.get(origin.url(API)).body == HELLO
    assert proxy.connect(f"{API}:{proxy.port}").refusal == (403, "private_dest_ip")
