"""A real API server on loopback, with etcd behind it and nothing else: no pod ever runs."""

import json
import os
import secrets
import signal
import subprocess
from pathlib import Path

import requests
import trustme

from tests.kubernetes.manifests import by_name
from tests.support.ports import reserved_port
from tests.support.process import Process
from tests.support.tools import clean_environment, require
from tests.support.waiting import wait_until

STRICTLY = ("--dry-run=server", "--validate=strict", "--warnings-as-errors")


def program(name):
    return require(str(Path(os.environ.get("EGRESSGATE_TEST_KUBERNETES", ""), name)))


class Cluster:
    """Lives as long as the ExitStack. Its commands see no kubeconfig but its own."""

    def __init__(self, stack, home):
        self.home = home
        self._stack = stack
        self._processes = []
        programs = Path(program("kubectl")).parent, Path(require("egressgate")).parent
        self._variables = clean_environment(home) | {
            "PATH": os.pathsep.join([*map(str, programs), os.environ["PATH"]]),
            "KUBECONFIG": str(home / "kubeconfig"),
        }
        port, store, peer = (stack.enter_context(reserved_port()) for _ in range(3))
        self._url, self._token = f"https://127.0.0.1:{port}", secrets.token_hex()
        self._write_credentials()
        self._start(
            "etcd",
            listen_client_urls=f"http://127.0.0.1:{store}",
            advertise_client_urls=f"http://127.0.0.1:{store}",
            listen_peer_urls=f"http://127.0.0.1:{peer}",
            initial_advertise_peer_urls=f"http://127.0.0.1:{peer}",
            initial_cluster=f"default=http://127.0.0.1:{peer}",
        )
        self._start(
            "kube-apiserver",
            etcd_servers=f"http://127.0.0.1:{store}",
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",  # the default rejects a loopback address
            secure_port=port,
            tls_cert_file="server.pem",
            tls_private_key_file="server.key",
            token_auth_file="tokens.csv",
            service_account_issuer="https://cluster.example.com",
            service_account_key_file="server.key",
            service_account_signing_key_file="server.key",
            service_cluster_ip_range="10.96.0.0/24",
            allow_privileged="true",  # as on most clusters, so that only pod security objects
        )
        wait_until(self._is_ready, "the API server to start", 90)

    def run(self, *command, stdin=None, **variables):
        return subprocess.run(
            command,
            input=stdin,
            cwd=self.home,
            env=self._variables | variables,
            capture_output=True,
            text=True,
        )

    def kubectl(self, *arguments, stdin=None):
        done = self.run("kubectl", *arguments, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def objects(self, kinds):
        """As the server has stored them, with its defaults."""
        return by_name(json.loads(self.kubectl("get", kinds, "-A", "-o", "json"))["items"])

    def _write_credentials(self):
        ca = trustme.CA()
        server = ca.issue_cert("127.0.0.1")
        ca.cert_pem.write_to_path(self.home / "cluster-ca.pem")
        server.cert_chain_pems[0].write_to_path(self.home / "server.pem")
        server.private_key_pem.write_to_path(self.home / "server.key")
        (self.home / "tokens.csv").write_text(f"{self._token},admin,1,system:masters\n")
        cluster = {"server": self._url, "certificate-authority": "cluster-ca.pem"}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.home / "kubeconfig").write_text(json.dumps(config))

    def _start(self, name, **options):
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        process = Process([program(name), *flags], self._variables, self.home)
        self._processes.append(process)
        self._stack.callback(process.wait)
        self._stack.callback(process.signal, signal.SIGKILL)  # there is nothing to save

    def _is_ready(self):
        for process in self._processes:
            assert process.running, process.output
        with requests.Session() as session:
            session.trust_env, session.verify = False, str(self.home / "cluster-ca.pem")
            session.headers["Authorization"] = f"Bearer {self._token}"
            try:
                return session.get(f"{self._url}/readyz", timeout=5).ok
            except requests.RequestException:
                return False
