"""Two proxies that share only files, as replicas behind a load balancer do."""

import json
import signal
import ssl
from concurrent.futures import ThreadPoolExecutor

from tests.fleet.site import ask, connect, login, status
from tests.support.decision_log import has
from tests.support.marks import serve_only
from tests.support.messages import CHUNKED, LAST_CHUNK, Reply, chunk, request, response
from tests.support.origins import HELLO
from tests.support.policies import API, BLOCKED
from tests.support.waiting import wait_until

SECRET = "the-secret-of-api"


@serve_only
def test_either_serves_any_sandbox_one_drains_and_audit_merges_their_logs(
    launch, site, ca, origin, tls_origin
):
    options = site.with_vault(api=SECRET) | {"upstream_ca": ca.path}
    with ThreadPoolExecutor() as pool:  # both find the CA's folder empty
        first, second = pool.map(lambda _: launch(None, **options), range(2))
    variables, headers = site.variables("api"), login("api", "job-1")
    trust = ssl.create_default_context(cafile=variables["SSL_CERT_FILE"])

    def call_with_key(proxy):
        tunnel = connect(proxy, tls_origin.authority(), headers).stream
        tunnel.start_tls(trust, server_hostname=API)
        assert ask(tunnel, tls_origin.url(), {"X-Key": variables["API_KEY"]}).body == HELLO
        assert tls_origin.requests.pop().headers["x-key"] == SECRET
        tunnel.close()

    for proxy in (first, second):
        call_with_key(proxy)
        assert status(proxy, origin.url(BLOCKED), login("other", "job-2")) == 403

    origin.app = lambda _: response(headers=CHUNKED)
    download = first.get(origin.url(), headers)
    first.process.signal(signal.SIGTERM)
    wait_until(first.refuses_connections, "the port to close")
    call_with_key(second)
    origin.connections[0].send(chunk(b"rest") + LAST_CHUNK)
    assert download.body == b"rest"
    assert first.process.wait() == 0
    assert first.log.close_of(port=origin.port, host=API).get("error") is None

    second.log.wait_for_closes()
    audit = site.run("egressgate", "audit", first.log_path, second.log_path, "--format", "json")
    report = json.loads(audit.stdout)
    rows = [(x["host"], x["allowed"], x["denied"], x["sandboxes"]) for x in report["hosts"]]
    assert rows == [(BLOCKED, 0, 2, ["job-2"]), (API, 4, 0, ["job-1"])]
    records = len(first.log.records() + second.log.records())
    has(report["log"], records=records, torn_lines=0, missing_decisions=0, repeated_decisions=0)


@serve_only
def test_a_client_that_connected_just_before_a_stop_is_still_served(launch, origin):
    proxy = launch()
    stream = proxy.dial()
    proxy.catch_up()
    proxy.process.signal(signal.SIGTERM)
    wait_until(proxy.refuses_connections, "the port to close")
    reply = Reply(stream.send(request(origin.url())))
    assert (reply.body, reply.headers["connection"]) == (HELLO, "close")
