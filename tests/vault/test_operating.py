"""Secrets from outside the file, reloading, --report-only, and the proxy's own faults."""

import os
import threading

import pytest

from tests.listener.tools import planted
from tests.support.decision_log import has
from tests.support.marks import mitmdump_only, serve_only
from tests.support.messages import Reply, request
from tests.support.policies import API, BLOCKED, OTHER
from tests.support.stream import Stream
from tests.support.waiting import wait_until
from tests.vault.vaults import (
    SECRET,
    assert_no_secret_in,
    bearer,
    credential,
    placeholder,
    write_vault,
)


def sent_for(proxy, origin, name="KEY", host=API):
    assert proxy.get(origin.url(host), bearer(proxy, name)).status == 200
    return origin.requests[-1].headers["authorization"].removeprefix("Bearer ")


def test_a_secret_rotates_survives_a_bad_file_and_is_withdrawn(launch, origin, tmp_path):
    (file := tmp_path / "key.txt").write_text("the-first-secret\n")
    from_variable = credential("OTHER_KEY", secret_value_env="HELD")
    vault = write_vault(tmp_path / "v.json", credential(secret_value_file="key.txt"), from_variable)
    proxy = launch(vault=vault, env={"HELD": "from-a-variable"})
    assert sent_for(proxy, origin) == "the-first-secret"
    assert sent_for(proxy, origin, "OTHER_KEY") == "from-a-variable"

    file.write_bytes(SECRET)
    proxy.wait_for_message("Reloaded")
    assert sent_for(proxy, origin) == SECRET.decode()

    vault.write_bytes(b"credentials: [{auth: {secret_value: *%b}}]" % SECRET)
    proxy.wait_for_message("Not reloaded")
    assert sent_for(proxy, origin) == SECRET.decode()

    write_vault(vault, from_variable)
    wait_until(lambda: proxy.process.output.count("Reloaded") == 2, "the second reload")
    assert sent_for(proxy, origin) == placeholder(proxy)
    assert_no_secret_in(proxy.process.output.encode() + proxy.log.read())


def test_report_only_gives_an_unlisted_host_no_secret(launch, origin, tmp_path):
    vault = write_vault(tmp_path / "v.json", credential(hosts=None), credential("WILD", [BLOCKED]))
    proxy = launch(vault=vault, report_only=True)
    for name in ("KEY", "WILD"):
        assert sent_for(proxy, origin, name, BLOCKED) == placeholder(proxy, name)
    for record in proxy.log.decisions():
        has(record, enforced=False, credentials=None)
    assert sent_for(proxy, origin) == SECRET.decode()


@pytest.mark.parametrize("option", ["no_inspect_host", "allow_tcp"])
def test_a_host_whose_tls_is_relayed_gets_no_secret_by_a_plain_request(
    launch, origin, vault, option
):
    relayed = {"no_inspect_host": API, "allow_tcp": origin.authority()}[option]
    proxy = launch(vault=vault, **{option: [relayed]})
    client = Stream.dial(proxy.port).send(request(origin.url(), bearer(proxy)))
    assert Reply(client).status == 200
    client.close()
    assert origin.requests[0].headers["authorization"] == bearer(proxy)["authorization"]


@serve_only
def test_a_vault_and_a_secret_from_pipes_outlast_a_reload(launch, origin, tmp_path):
    written = write_vault(tmp_path / "v.json", credential(secret_value_file="key"))
    for name, content in (("key", SECRET), ("vault", written.read_bytes())):
        os.mkfifo(pipe := tmp_path / name)
        threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    (blocklist := tmp_path / "blocklist").write_text("")
    proxy = launch(vault=tmp_path / "vault", blocklist=blocklist)
    blocklist.write_text(OTHER)
    proxy.wait_for_message("Reloaded")
    assert proxy.get(origin.url(OTHER)).status == 403
    assert sent_for(proxy, origin) == SECRET.decode()


QUOTING_FAULT = """\
from mitmproxy.net.http import http1

def quote(request):
    raise KeyError(request.headers)

http1.assemble_request_head = quote
"""


@mitmdump_only
def test_an_exception_in_the_engine_is_told_without_its_text(launch, origin, vault, tmp_path):
    fault = "import egressgate.addon.hooks\n" + QUOTING_FAULT
    proxy = launch(vault=vault, env=planted(tmp_path, fault))
    proxy.expects_traceback = True
    proxy.dial().send(request(origin.url(), bearer(proxy)))
    proxy.wait_for_message("KeyError, whose text could hold a secret")
    assert_no_secret_in(proxy.process.output.encode())
