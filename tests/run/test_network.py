"""What passes, what is logged, and what the user is told."""

import json
import os
import signal
import threading
from types import SimpleNamespace

import pytest

from tests.probe.network import (
    ALLOWED,
    API,
    ASSETS,
    DNS,
    ELSEWHERE,
    ELSEWHERE_V6,
    host_of,
    is_allowed,
)
from tests.probe.report import Report
from tests.run.host import NO_PROXY, User, children, state
from tests.support.origins import TcpOrigin
from tests.support.policies import BLOCKED
from tests.support.tools import require
from tests.support.waiting import PATIENCE, wait_until

STATUS = "curl -sS -o /dev/null -w '%{http_code} '"


def test_other_protocols_lookups_and_own_servers(user, host):
    def greet(stream):
        stream.send(b"SSH-2.0-mock\r\n")

    tcp = ["git.cdn.example.com:22", "unlisted.example.net:22", f"{ALLOWED}:5432", "127.0.0.1:8000"]
    options = [*(f"--allow-tcp={x}" for x in tcp), f"--allow-host={ALLOWED}"]
    with (
        host.make_outside(TcpOrigin, greet, address="0.0.0.0", port=22) as ssh,
        host.make_outside(TcpOrigin, address="0.0.0.0", port=5432) as database,
    ):
        done = user.run(*user.script("attempts"), options=options)
        assert done.status == 0, done
        assert (ssh.dialled(), database.dialled()) == (1, 1)
    assert set(host.lookups) == {"git.cdn.example.com"}

    attempts = [x for x in user.log.decisions() if x["kind"] != "dns"]
    assert sorted((x["kind"], x["host"], x["port"], x["reason"]) for x in attempts) == [
        ("tcp", ALLOWED, 5432, "allowed_host"),
        ("tcp", ELSEWHERE, 25, "host_not_allowed"),
        ("tcp", ELSEWHERE_V6, 25, "host_not_allowed"),
        ("tcp", API, 22, "protocol_not_allowed"),
        ("tcp", API, 443, "protocol_not_allowed"),
        ("tcp", "db.example.net", 5432, "host_not_allowed"),
        ("tcp", "git.cdn.example.com", 22, "allowed_host"),
        ("tcp", "unlisted.example.net", 22, "host_not_allowed"),
        ("udp", "198.51.100.2", 53, "host_not_allowed"),
        ("udp", ELSEWHERE_V6, 123, "host_not_allowed"),
        ("udp", API, 443, "protocol_not_allowed"),
    ]
    assert user.log.decisions(kind="dns", host="c2vjcmv0.example.org", decision="deny")
    assert "looked up: c2vjcmv0.example.org\n" in done.err
    assert f"--allow-tcp {API}:22 --allow-tcp db.example.net:5432" in done.err
    assert "--allow-tcp unlisted.example.net" not in done.err

    learnt = user.start(require("egressgate"), "suggest", *user.logs()).finish()
    assert "needs --allow-tcp db.example.net:5432" in learnt.out

    audit = user.start(require("egressgate"), "audit", "--format=json", *user.logs()).finish()
    shown = {x["host"]: (x["ports"], x["udp_ports"]) for x in json.loads(audit.out)["hosts"]}
    assert shown.keys() == {x["host"] for x in attempts} | {"c2vjcmv0.example.org"}
    assert shown[API] == ([22, 443], [443])
    assert shown[ELSEWHERE_V6] == ([25], [123])


def test_the_name_decides_and_never_the_address(nobody, host):
    host.addresses["gone.cdn.example.com"] = []
    done = nobody.shell(f"""{NO_PROXY}
        {STATUS} --http2 --resolve {API}:443:{ELSEWHERE} https://{API}/
        {STATUS} --http2-prior-knowledge https://{API}/
        {STATUS} --resolve {API}:80:[{ELSEWHERE_V6}] http://{API}/
        {STATUS} --resolve {BLOCKED}:443:{ALLOWED} https://{BLOCKED}/
        {STATUS} -H 'Host: {BLOCKED}' https://{API}/
        {STATUS} http://{ALLOWED}/
        {STATUS} https://{ALLOWED}/
        {STATUS} 'https://[{ELSEWHERE_V6}]/'
        {STATUS} https://gone.cdn.example.com/
        fails curl -s -H 'Host: {API}' http://localhost/
    """)
    assert done.out.split() == ["200", "200", "200", "403", "403", "403", "403", "403", "502"]
    assert {x.get("address") for x in nobody.log.records("close", host=API)} == {ALLOWED}
    assert done.err.splitlines() == [
        f"egressgate: refused {BLOCKED}:443: not in allowed_hosts",
        f"egressgate: refused {ALLOWED}:80: not in allowed_hosts",
        f"egressgate: refused [{ELSEWHERE_V6}]:443: not in allowed_hosts",
        "egressgate: 1 host reached, 3 hosts refused",
        f"  reached: {API}",
        "  did not answer: gone.cdn.example.com",
        f"  refused: {BLOCKED} (2 times), {ALLOWED} (2 times), {ELSEWHERE_V6}",
        "  to allow them, add to `allowed_hosts`:",
        f"    - {BLOCKED}",
        f'    - "{ALLOWED}"',
        f"  log: {nobody.logs()[0]}",
    ]


def test_without_inspection_tls_is_relayed(nobody, host):
    script = f"""
        test -z "${{SSL_CERT_FILE:-}}"
        {STATUS} --cacert origins.pem https://{API}/
        {NO_PROXY}
        {STATUS} --cacert origins.pem https://{API}/
        {STATUS} http://{BLOCKED}/
        fails curl -s --insecure https://{BLOCKED}/
    """
    done = nobody.shell(script, options=["--no-inspect", "--quiet"])
    assert (done.out, done.err) == ("200 200 403 ", "")
    assert nobody.log.decisions(host=BLOCKED, kind="tls", decision="deny")
    assert {host_of(x) for x in host.requests} == {API}


def test_resolv_conf_may_be_a_link_into_run(host):
    """As with systemd-resolved. Only this test's view of /etc changes."""
    systemd = f"""
        mount -t tmpfs tmpfs /run; mkdir /run/upper /run/work /run/resolve
        mount -t overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work overlay /etc
        echo nameserver {DNS} >/run/resolve/stub.conf
        ln -sf ../run/resolve/stub.conf /etc/resolv.conf
        exec "$@"
    """
    with User(host, "root") as root:
        run = root.confined("curl", "-fsS", "--noproxy", "*", f"https://{API}/")
        done = root.start("unshare", "--mount", "sh", "-ec", systemd, "sh", *run).finish()
    assert done.status == 0, done


def test_names_resolve_after_the_machine_replaces_resolv_conf(host):
    script = f"""
        mount -t tmpfs tmpfs /run; mkdir /run/upper /run/work
        mount -t overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work overlay /etc
        mkfifo started replaced
        "$@" &
        cat started
        echo nameserver {DNS} >/etc/resolv.new; mv /etc/resolv.new /etc/resolv.conf
        echo >replaced; wait $!
    """
    inside = f"""
        echo >started; cat replaced
        for _ in $(seq 400); do grep -q 127.0.0.1 /etc/resolv.conf && break; sleep 0.05; done
        fails test -w /etc/resolv.conf
        curl -fsS --noproxy '*' https://{API}/
    """
    with User(host, "root") as root:
        run = root.confined(*root.bash(inside))
        done = root.start("unshare", "--mount", "sh", "-ec", script, "sh", *run).finish()
    assert done.status == 0, done


def test_its_own_server_by_its_other_names(nobody):
    done = nobody.shell(f"""
        python -IS -m http.server 8123 >/dev/null 2>&1 &
        curl -s --retry 9 --retry-connrefused -o /dev/null localhost:8123
        {STATUS} http://0.0.0.0:8123/; {STATUS} "http://$(uname -n):8123/"
    """)
    assert done.out == "200 200 "
    assert "0 hosts refused" in done.err


def test_a_malformed_request_is_logged_with_where_it_was_going(nobody):
    done = nobody.shell(f"{NO_PROXY} {STATUS} -H Host: http://{ELSEWHERE}/")
    assert done.out == "400 "
    assert nobody.log.decisions(host=ELSEWHERE, port=80, reason="invalid_request")


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_an_upload_goes_on_after_the_command_has_exited(nobody, host, is_interrupted):
    may_read, sizes = threading.Event(), []

    def read_late(stream):
        may_read.wait(3 * PATIENCE)
        sizes.append(len(stream.read_until_cut()))  # it can be more than the origin keeps

    options = [f"--allow-tcp={API}:9000"]
    with host.make_outside(TcpOrigin, read_late, address="0.0.0.0", port=9000) as origin:
        job = nobody.start(*nobody.confined(*nobody.script("fill", API, 9000), options=options))
        job.wait_for("finishing 1 upload")
        if is_interrupted:
            os.kill(job.pid, signal.SIGINT)
            job.wait_for("cut 1 upload left unfinished")
        may_read.set()
        assert job.finish().status == 0
        origin.everything_received()  # it waits for the end
        is_whole = sizes == [int(job.out)]
    assert (is_whole, "cut 1" in job.err) == (not is_interrupted, is_interrupted)


def test_a_policy_is_learnt(nobody):
    script = f"curl -fsS https://{ASSETS}/; {NO_PROXY} curl -fsS http://new.example.net/"
    script += f"; getent hosts {ELSEWHERE} || true"
    done = nobody.shell(script, options=["--report-only"])
    assert "egressgate: would refuse new.example.net:80" in done.err
    assert "2 hosts reached, 0 hosts refused" in done.err

    learnt = nobody.start(require("egressgate"), "suggest", *nobody.logs()).finish()
    assert "it is the reverse lookup of an address" in learnt.out
    nobody.write("environment.yaml", learnt.out)
    unlisted = f"{STATUS} https://{API}/; {STATUS} https://xn--bcher-kva.example.com/"
    done = nobody.shell(f"{script}; {unlisted}")
    assert done.out == "403 403 "
    assert "2 hosts reached, 2 hosts refused" in done.err


def test_what_is_sent_at_the_very_end_is_logged(nobody):
    job = nobody.start(*nobody.confined(*nobody.script("last_words")))
    job.wait_for("ready")
    proxy, init = children(job.pid)
    os.kill(proxy, signal.SIGSTOP)
    try:
        job.type(2000)
        wait_until(lambda: not state(init), "the command to end")
    finally:
        os.kill(proxy, signal.SIGCONT)
    assert job.finish().status == 0
    assert len({x["host"] for x in nobody.log.decisions(kind="http")}) == 2000
    assert job.err.count("egressgate: refused") == 100
    assert job.err.count("further refusals are only in the log") == 1
    assert "1,000 hosts or more refused" in job.err


def test_probe_finds_no_leak(user, host):
    packages = user.write("packages.txt", "packages.example.com\n")
    policy = "-c", "environment.yaml", "--package-hosts", packages
    done = user.run(require("egressgate"), "probe", *policy, "--format=json", options=["--quiet"])
    report = Report(SimpleNamespace(stdout=done.out, stderr=done.err, returncode=done.status))
    assert report.exit == 0, report
    assert report.all("route") == {"proxy", "direct"}
    assert report.all("outcome", kind="canary") == {"refused_403"}, report
    assert report.all("outcome", kind="listed") == {"reached"}, report
    assert report.all("kind", status="unpublished") == {"dns"}  # it cannot tell who answered
    assert all(is_allowed(x) for x in [*host.lookups, *map(host_of, host.requests)])
