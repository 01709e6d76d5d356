"""The proxy and a sandbox as processes, each given what the API server holds for its pod."""

import json
import re
import signal
import subprocess
from contextlib import ExitStack

from tests.docs.pages import ROOT
from tests.kubernetes.kubelet import Container, files_of
from tests.kubernetes.manifests import DEPLOYMENT, SANDBOX, SECRET, SERVICE
from tests.support.messages import CHUNKED, LAST_CHUNK, Reply, chunk, request, response
from tests.support.origins import HELLO
from tests.support.policies import BLOCKED, OTHER
from tests.support.stream import Stream
from tests.support.tools import clean_environment, require
from tests.support.waiting import wait_until

KINDS = "deployments,services,configmaps,secrets,pods"


def test_a_sandbox_works_through_the_proxy_until_it_drains(
    cluster, start_proxy, ca, tls_origin, tmp_path, subtests
):
    objects = cluster.objects(KINDS)
    pod = objects[DEPLOYMENT]["spec"]["template"]["spec"]
    server = Container(objects, "egressgate", pod, tmp_path / "proxy")
    sandbox = Container(objects, "sandboxes", objects[SANDBOX]["spec"], tmp_path / "sandbox")

    with subtests.test("no sandbox can get at a key or a secret"):
        sources = (
            x for (_, where, _), x in objects.items() if "data" in x and where == "sandboxes"
        )
        held = b"".join(content for x in sources for content in files_of(x).values())
        key = files_of(objects["Secret", "egressgate", "token-key"])["token.key"].strip()
        assert [x for x in (b"PRIVATE KEY", key, SECRET.encode()) if x in held] == []

    with ExitStack() as stack:
        proxy = serve(stack, start_proxy, server, ca)
        admin = int(re.search(r"127\.0\.0\.1:(\d+)/metrics", proxy.process.output)[1])
        service = objects[SERVICE]["spec"]
        address = f"@{service['clusterIP']}:{service['ports'][0]['port']}"
        assert sandbox.variables["https_proxy"].endswith(address)
        variables = clean_environment(tmp_path) | {
            name: sandbox.outside(x).replace(address, f"@127.0.0.1:{proxy.port}")
            for name, x in sandbox.variables.items()
        }
        curl = [require("curl"), "-qsSN", "-H", f"X-Key: {variables['EXAMPLE_API_KEY']}"]

        def fetch(url):
            return subprocess.check_output([*curl, url], env=variables)

        def probe(name):
            get = server.spec[name]["httpGet"]
            assert get["port"] == "admin"
            stream = Stream.dial(admin)
            stack.callback(stream.close)
            return Reply(stream.send(request(get["path"]))).status

        with subtests.test("probes"):
            assert {probe(f"{x}Probe") for x in ("startup", "readiness", "liveness")} == {200}

        with subtests.test("the token, the trust files and the placeholder work"):
            assert fetch(tls_origin.url()) == HELLO
            assert tls_origin.requests[0].headers["x-key"] == SECRET
            assert b"not in allowlist" in fetch(tls_origin.url(BLOCKED))
            proxy.log.wait_for("decision", host=BLOCKED, sandbox="job-7", environment="api-access")
            assert proxy.get(f"http://{OTHER}/").status == 407

        with subtests.test("a changed ConfigMap is followed"):
            assert b"not in allowlist" in fetch(tls_origin.url(OTHER))
            [(name, text)] = objects["ConfigMap", "egressgate", "environments"]["data"].items()
            patch = json.dumps({"data": {name: text.replace("[api.", f"[{OTHER}, api.")}})
            command = "patch", "configmap", "environments", "-n", "egressgate", "-p", patch
            changed = json.loads(cluster.kubectl(*command, "--dry-run=server", "-o", "json"))
            server.sync(objects | {("ConfigMap", "egressgate", "environments"): changed})
            proxy.wait_for_message("Reloaded the rules")
            assert fetch(tls_origin.url(OTHER)) == HELLO

        with subtests.test("SIGTERM ends readiness, but neither liveness nor a transfer"):

            def stop_midway(request):
                request.stream.send(response(headers=CHUNKED) + chunk(b"before, "))
                proxy.process.signal(signal.SIGTERM)
                wait_until(lambda: probe("readinessProbe") == 503, "the proxy to turn unready")
                return chunk(b"%d, after" % probe("livenessProbe")) + LAST_CHUNK

            tls_origin.app = stop_midway
            assert fetch(tls_origin.url()) == b"before, 200, after"
            assert proxy.process.wait() == 0

    with subtests.test("it needs no home folder, and logs no secret"):
        assert list((server.root / "home").iterdir()) == []
        assert SECRET not in proxy.process.output


def serve(stack, start_proxy, container, origins_ca):
    """Besides the pod's arguments, it gets the tests' DNS server and leave to dial loopback."""
    command, *arguments = container.spec["args"]
    assert command == "serve"
    (home := container.root / "home").mkdir()
    of_image = dict(re.findall(r"(EGRESSGATE_\w+)=(\S+)", (ROOT / "Dockerfile").read_text()))

    def moved(text):
        return re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", container.outside(text))

    return start_proxy(
        stack,
        "serve",
        None,
        arguments=map(moved, arguments),
        env={name: moved(x) for name, x in (of_image | container.variables).items()}
        | {"HOME": home},
        listen=None,
        log=None,
        upstream_ca=origins_ca.path,
    )
