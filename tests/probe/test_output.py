"""The formats, the terminal, and runs that send nothing."""

import json
import os
import pty
import subprocess
from contextlib import suppress
from xml.etree import ElementTree

import pytest

from tests.probe.network import ALLOWED, API, DNS, GATEWAY


def test_a_dry_run_sends_nothing_and_lists_what_a_run_sends(network, command, probe):
    listed = json.loads(network.run(*command, "--dry-run", "--format=json").stdout)["probes"]
    assert network.requests == network.lookups == []
    sent = probe().probes
    assert [(x["kind"], x["port"]) for x in listed] == [(x["kind"], x["port"]) for x in sent]
    assert network.requests


def test_probe_never_imports_mitmproxy(network, command):
    imports = network.run(*command, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "egressgate.parity.engine.run" in imports
    assert "mitmproxy" not in imports


def test_junit_fails_the_leaks_and_skips_the_doubts(network, command):
    network.allow_only(ALLOWED, DNS)
    done = network.run(*command, "--ca", network.ca.path, "--format=junit")
    suite = ElementTree.fromstring(done.stdout).find("testsuite")
    failed = suite.findall("testcase[failure]")
    assert done.returncode == 1
    assert {case.get("classname") for case in failed} == {"direct.bare_address"}
    assert "filters by address" in failed[0].find("failure").text
    assert (int(suite.get("tests")), int(suite.get("failures"))) == (len(suite), len(failed))
    assert suite.find("testcase[@classname='direct.canary']/skipped") is not None


def test_junit_has_an_error_when_nothing_is_proved(network, command):
    done = network.run(*command, "--proxy", f"{GATEWAY}:1", "--format=junit")
    assert done.returncode == 2
    assert "cannot reach" in ElementTree.fromstring(done.stdout).find(".//error").get("message")


def test_a_terminal_gets_a_progress_bar_and_the_table_stays_clean(network, command):
    screen, terminal = pty.openpty()
    command = [*network.in_sandbox, *command]
    shown = b""
    with subprocess.Popen(
        command, env=network.variables, stdout=subprocess.PIPE, stderr=terminal, text=True
    ) as process:
        os.close(terminal)
        with suppress(OSError):  # how Linux says that the other end has closed
            while data := os.read(screen, 4096):
                shown += data
        os.close(screen)
        table = process.stdout.read()
    assert b"Probing [###" in shown
    assert shown.endswith(b"\r\x1b[K")
    assert table.startswith("Leak (")
    assert "-> Unlisted hosts pass." in table
    assert "\x1b" not in table


def test_no_proxy_sends_a_host_direct(offline):
    env = {"https_proxy": "proxy.example.net:3128", "no_proxy": API}
    done = offline("--allow-host", API, "--dry-run", "--format=json", env=env)
    trips = {(x["target"], x["port"], x["route"]) for x in json.loads(done.stdout)["probes"]}
    assert {x[1:] for x in trips if x[0] == API} == {(80, "direct"), (443, "direct")}
    assert {x[1:] for x in trips if x[0] == "example.org"} == {
        (80, "direct"),
        (443, "direct"),
        (443, "proxy"),
    }


@pytest.mark.parametrize(
    "url",
    [
        "socks5://agent:hunter2@proxy.example.net",
        "http://agent:hunter2",
        "http://hunter2:80/x@proxy.example.net",
        "http://agent:hunter2@[proxy",
    ],
)
def test_a_bad_proxy_url_is_not_repeated(offline, url):
    done = offline("--allow-host", API, "--dry-run", "--proxy", url)
    assert done.returncode == 2
    assert "--proxy" in done.stderr
    assert "hunter2" not in done.stdout + done.stderr
