"""What the command cannot read, change or reach. Every target is the test's own."""

import socket
import sys

import pytest

from egressgate.files.authority import open_authority
from tests.probe.network import API, ASSETS
from tests.run.host import NO_PROXY, children, vault
from tests.support.messages import response
from tests.support.policies import BLOCKED
from tests.support.tools import require

SECRETS = {"value": "in-the-vault-1234", "env": "in-a-variable-1234", "file": "in-a-file-1234"}


def test_secrets_are_swapped_and_cannot_be_read(user, host):
    user.write("keys/token", SECRETS["file"])
    (user.home / "link").symlink_to("keys/token")
    sources = {
        "A": {"secret_value": SECRETS["value"]},
        "B": {"secret_value_env": "SOURCE"},
        "C": {"secret_value_file": "link"},
    }
    user.write("vault.json", vault(**sources))
    open_authority(user.home / "ca")
    key = user.write("ca/egressgate-ca.pem", (user.home / "ca/egressgate-ca.pem").read_text())
    mirror = user.home / "second view"
    mirror.mkdir()
    host.shell(f"mount --bind '{user.home}/keys' '{mirror}'")
    host.app = lambda request: response(request.headers["x-keys"].encode())

    done = user.shell(
        f"""
        curl -fsS -H "X-Keys: $A $B $C" https://{API}/
        {NO_PROXY}
        curl -fsS --compressed -H "X-Keys: $A $B $C" https://{API}/
        curl -fsS -H "X-Keys: $A $B $C" https://{ASSETS}/
        for file in vault.json link keys/token 'second view/token' {key}; do
            fails chmod 600 "$file"; fails cat "$file"; fails ln -L "$file" copy
        done
        fails mv keys elsewhere
        fails cat /proc/1/environ
        fails head -c1 /proc/1/mem
        cat /proc/1/cmdline /proc/1/task/1/cmdline /run/egressgate/*.pem
        env
        """,
        options=["--vault=vault.json", "--ca-dir=ca"],
        env={"SOURCE": SECRETS["env"], "COPY": f"Bearer {SECRETS['env']}", "KEPT": "yes"},
    )
    sent = [x.headers["x-keys"] for x in host.requests]
    assert sent[:2] == [" ".join(SECRETS.values())] * 2
    for secret in SECRETS.values():
        assert secret not in repr(done) + sent[2] + user.log.read().decode()
    assert "PRIVATE KEY" not in done.out
    assert "--vault" not in done.out
    assert "\nKEPT=yes\n" in done.out


def test_a_secret_in_a_folder_of_its_own_stays_hidden_when_it_is_replaced(nobody):
    token = nobody.write("keys/token", SECRETS["file"])
    nobody.write("vault.json", vault(A={"secret_value_file": "keys/token"}))
    script = nobody.bash("echo ready; read; fails cat keys/token")
    job = nobody.start(*nobody.confined(*script, options=["--vault=vault.json"]))
    job.wait_for("ready")
    nobody.write("next", "rotated-secret").replace(token)
    job.type("")
    assert job.finish().status == 0, job
    assert "rotated" not in job.out


def test_the_rules_and_the_log_stay_as_they_are(user, host):
    policy = (user.home / "environment.yaml").read_text()
    user.write("logs/now/log.jsonl", "")
    user.write("rules/blocklist.txt", "x.example.net\n")
    user.write(".local/state/egressgate/runs/earlier.jsonl", "")
    user.shell(
        f"""
        for file in environment.yaml rules/blocklist.txt logs/now/log.jsonl origins.pem \\
            .local/state/egressgate/runs/earlier.jsonl
        do
            touch new
            fails tee -a $file </dev/null; fails rm -f $file; fails mv new $file
            fails ln $file copy; fails umount $file
        done
        fails mv logs/now logs/then; fails mv logs other; fails mv rules other
        mv new logs/now/beside
        test "$(curl -s -o /dev/null -w '%{{http_code}}' http://{BLOCKED}/)" = 403
        """,
        options=["--log=logs/now/log.jsonl", "--blocklist=rules/blocklist.txt"],
    )
    assert (user.home / "environment.yaml").read_text() == policy
    assert BLOCKED in (user.home / "logs/now/log.jsonl").read_text()


def test_it_has_no_privilege_and_no_way_to_other_programs(user, host):
    def listen(path):
        server = user.enter_context(host.make_here(lambda: socket.socket(socket.AF_UNIX)))
        server.bind(str(path))
        server.listen()
        if not str(path).startswith("\0"):
            path.chmod(0o777)

    engine = f"/run/engine-{user.account.pw_name}.sock"
    for path in (host.path(engine), user.home / "agent.sock", "\0abstract"):
        listen(path)
    dial = "import socket, sys; socket.socket(1).connect(sys.argv[1].replace('@', chr(0)))"
    code = "import egressgate, os; assert os.statvfs(egressgate.__file__).f_flag & os.ST_RDONLY"
    dials = [[sys.executable, "-IS", "-c", dial, x] for x in (engine, "agent.sock", "@abstract")]
    assert [user.start(*x).finish().status for x in dials] == [0, 0, 0]

    script = f"""
        echo ready; read proxy
        fails kill -0 $proxy
        for x in {engine} agent.sock @abstract; do fails python -IS -c "{dial}" $x 2>/dev/null; done
        python -c "{code}"
        {" ".join(map(str, user.script("calls")))}
        fails unshare --user true
        fails ip link set lo down
        fails test -w /proc/sys/kernel/core_pattern
        id -u; grep -E '^(Cap|NoNewPrivs)' /proc/self/status; ls /run; ip -brief link | wc -l
    """
    job = user.start(*user.confined(*user.bash(script)))
    job.wait_for("ready")
    job.type(children(job.pid)[0])
    assert job.finish().status == 0, job
    none = [f"Cap{x}:\t{0:016}" for x in ("Inh", "Prm", "Eff", "Bnd", "Amb")]
    uid, run = str(user.account.pw_uid), ["egressgate", "lock", "user"]
    assert job.out.splitlines() == ["ready", uid, *none, "NoNewPrivs:\t1", *run, "1"]


def test_the_state_folder_cannot_be_made_by_the_command(nobody):
    nobody.shell("fails mkdir -p .local/state/egressgate/ca", options=["--log=log.jsonl"])


def test_the_policy_may_be_a_file_on_standard_input(nobody):
    run = " ".join(nobody.confined("test ! -w environment.yaml"))
    run = run.replace("-c environment.yaml", "-c /dev/stdin")
    done = nobody.start("sh", "-c", f"{run} <environment.yaml").finish()
    assert done.status == 0, done


def test_files_may_be_pipes(nobody, host):
    text = vault(A={"secret_value": SECRETS["value"]})
    nobody.write("inner.sh", f'curl -fsS -H "X-Key: $A" https://{API}/')
    run = " ".join(nobody.confined("sh", "inner.sh", options=['--vault <(echo "$0")']))
    run = run.replace("environment.yaml", "<(cat environment.yaml)")
    done = nobody.start("bash", "-c", run, text).finish()
    assert done.status == 0, done
    assert host.requests[0].headers["x-key"] == SECRETS["value"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{run} --log out -- {command} >out", "is open as a stream"),
        ("{run} --vault vault.json -- {command} 7<vault.json", "is open as a stream"),
        ("ln vault.json twin; {run} --vault vault.json -- {command}", "another hard link"),
        ("{run} --allow-tcp '[fe80::1]:22' -- {command}", "cannot take --allow-tcp [fe80::1]:22"),
        ("mkdir gone; cd gone; rmdir ../gone; {run} -- {command}", "cannot start in this folder"),
        ("{run} --log - -- {command}", "a file of its own"),
        ("{run} -q -- {run} -- {command}", "sysctl user.max_user_namespaces"),
        (
            "unshare -Urm sh -c 'mount -t tmpfs none /proc/fs; {run} -- {command}'",
            "an unmasked /proc",
        ),
    ],
)
def test_it_never_runs_unconfined(nobody, line, message):
    nobody.write("vault.json", vault(A={"secret_value": SECRETS["value"]}))
    run = f"{require('egressgate')} run -c environment.yaml"
    done = nobody.start("sh", "-c", line.format(run=run, command="touch ran")).finish()
    assert done.status == 2, done
    assert message in done.err
    assert not (nobody.home / "ran").exists()
