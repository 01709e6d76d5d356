"""An installed egressgate needs nothing from the checkout."""

import json
import re
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from jsonschema import validate

from tests.support import messages
from tests.support.messages import Reply
from tests.support.policies import API, BLOCKED, limited
from tests.support.process import Process
from tests.support.stream import Stream
from tests.support.tools import clean_environment
from tests.support.waiting import wait_until

pytestmark = pytest.mark.timeout(300)  # the first test waits for the installation

PRINT_SCHEMA = """
from importlib.resources import files
print(files("egressgate.log").joinpath("decision-log.schema.json").read_text())
"""


@pytest.fixture
def start(venv, tmp_path):
    """Start one of the installed programs, in a folder that holds only environment.yaml."""
    (tmp_path / "environment.yaml").write_text(limited(API, allow_package_managers=True))
    variables = clean_environment(tmp_path) | {"PYTHONUNBUFFERED": "1"}  # mitmdump does not flush
    with ExitStack() as stack:

        def start(program, *arguments):
            process = Process([venv / "bin" / program, *arguments], variables, tmp_path)
            stack.callback(process.stop)
            return process

        yield start


def output_of(process):
    assert process.wait(60) == 0, process.output
    return process.stdout.read().decode()


def ask_for_a_blocked_host(proxy):
    def port():
        assert proxy.running, proxy.output
        return re.search(r"listening (?:on|at) 127\.0\.0\.1:(\d+)", proxy.output)

    with closing(Stream.dial(int(wait_until(port, "the proxy to start", 60)[1]))) as client:
        return Reply(client.send(messages.connect(f"{BLOCKED}:443")))


def test_check_tells_a_good_file_from_a_bad_one(start, tmp_path):
    (tmp_path / "bad.yaml").write_text(limited(f"https://{API}/"))
    assert start("egressgate", "check", "environment.yaml").wait() == 0
    assert start("egressgate", "check", "bad.yaml").wait() == 1


def test_explain_has_the_package_hosts(start):
    report = output_of(start("egressgate", "explain", "-c", "environment.yaml", "--format=json"))
    hosts = {x["rule"] for x in json.loads(report)["rules"] if x["reason"] == "package_manager"}
    assert len(hosts) == 36
    assert not any("{" in host for host in hosts)


def test_serve_refuses_a_host_and_logs_as_the_shipped_schema_says(start):
    proxy = start("egressgate", "serve", "-c", "environment.yaml", "--listen=127.0.0.1:0")
    assert ask_for_a_blocked_host(proxy).refusal == (403, "host_not_allowed")
    proxy.stop()
    records = [json.loads(line) for line in output_of(proxy).splitlines()]
    assert [record["event"] for record in records] == ["policy", "decision"]
    schema = json.loads(output_of(start("python", "-c", PRINT_SCHEMA)))
    for record in records:
        validate(record, schema)


def test_stock_mitmdump_runs_the_installed_addon(start, venv):
    addon = Path(output_of(start("egressgate", "addon-path")).strip())
    assert addon.resolve().is_relative_to(venv.resolve())
    proxy = start(
        *("mitmdump", "-s", addon, "--set", "egress_config=environment.yaml"),
        *("--listen-host", "127.0.0.1", "-p", "0"),
    )
    assert ask_for_a_blocked_host(proxy).refusal == (403, "host_not_allowed")
