"""To its caller, `run` is the bare command."""

import os
import shlex
import signal
import subprocess

import pytest

from tests.probe.network import API
from tests.run.host import NO_PROXY, children, descendants, state
from tests.support.waiting import wait_until

QUIET = {"options": ["--quiet"]}


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (["sh", "-c", "exit 42"], 42),
        (["sh", "-c", "kill -SEGV $$"], -signal.SIGSEGV),
        (["no-such-program"], 127),
        (["./environment.yaml"], 126),
    ],
)
def test_the_exit_status(nobody, command, status):
    assert nobody.run(*command, **QUIET).status == status


def test_a_missing_command_is_127_even_with_a_closed_folder_on_the_path(nobody):
    (closed := nobody.home / "closed").mkdir(0)
    path = f"{closed}:{nobody.variables['PATH']}"
    assert nobody.run("no-such-program", env={"PATH": path}, **QUIET).status == 127


def test_it_inherits_what_the_bare_command_would(nobody):
    report = """
        grep -E '^(Sig(Blk|Ign)|Umask)' /proc/self/status; ulimit -n; pwd
        for fd in 0 3 4 5 6 7 8 9; do test -e /proc/self/fd/$fd && echo open $fd; done
        echo "${LC_CTYPE-unset}" "$@"
    """
    nobody.write("report", report).chmod(0o755)  # it has no `#!` line
    caller = 'umask 027; ulimit -Sn 500; unset LC_ALL; exec "$@" <&- 7</dev/null'
    signals = "env", "--ignore-signal=HUP,CHLD", "--block-signal=USR2"
    command = "./report", "--quiet", "", "a b"
    bare, confined = (
        nobody.start("sh", "-c", caller, "sh", *signals, *x).finish()
        for x in (command, nobody.confined(*command, **QUIET))
    )
    assert "open 7" in bare.out
    assert (confined.status, confined.out, confined.err) == (0, bare.out, "")
    assert nobody.log.records("policy")


def test_the_c_locale_is_left_as_it_is(nobody):
    variables = {"LC_ALL": "", "LC_CTYPE": "C"}
    assert nobody.run("printenv", "LC_CTYPE", env=variables, **QUIET).out == "C\n"


def test_a_lock_is_freed_when_the_command_closes_it(nobody):
    run = shlex.join(nobody.confined("sh", "-c", "exec 7>&-; flock -w 10 lock true", **QUIET))
    done = nobody.start("sh", "-c", f"exec 7>lock; flock 7; exec {run}").finish()
    assert done.status == 0, done


def test_an_interrupt_during_start_up_is_its_end(nobody):
    os.mkfifo(pipe := nobody.home / "blocklist", 0o644)
    line = "env", "--default-signal=INT", *nobody.confined("true", options=["--blocklist", pipe])
    job = nobody.start(*line)
    with pipe.open("w"):  # it is reading
        os.kill(job.pid, signal.SIGINT)
        assert (job.finish().status, job.err) == (-signal.SIGINT, "")


def test_pipes(nobody):
    reader, writer = os.pipe()
    script = "head -c 3000000; exec >&-; read line; echo $line >&2"
    job = nobody.start(*nobody.confined("sh", "-c", script, **QUIET), stdout=writer)
    os.close(writer)
    with subprocess.Popen(["wc", "-c"], stdin=reader, stdout=subprocess.PIPE) as count:
        os.close(reader)
        job.popen.stdin.write(bytes(3_000_000))
        assert int(count.stdout.read()) == 3_000_000  # at its end, while the command runs
    assert state(job.pid)
    job.type("last")
    assert job.finish().status == 0

    line = f"{shlex.join(nobody.confined('yes'))} 2>&- | head -1; echo ${{PIPESTATUS[0]}}"
    assert nobody.start("bash", "-c", line).finish().out == "y\n141\n"


def test_each_signal_arrives_once(user):
    job = user.start(*user.confined(*user.script("signals"), **QUIET))
    job.wait_for("ready\n")
    proxy, init = children(job.pid)
    (command,) = children(init)
    expected = ["ready"]

    def expect(number):
        """A second copy would come before the marker, which has the highest number."""
        for each in (number, signal.SIGRTMAX):
            expected.append(str(int(each)))
            wait_until(lambda: len(job.out.split()) >= len(expected), f"signal {each}")
            assert job.out.split() == expected
            if each == number:
                os.kill(job.pid, signal.SIGRTMAX)

    for name in ("HUP", "INT", "QUIT", "USR1", "WINCH", "TSTP", "CONT", "XCPU", "RTMIN"):
        for send in (os.kill, os.killpg):
            send(job.pid, number := signal.Signals[f"SIG{name}"])
            expect(number)

    for send, target in ((os.kill, job.pid), (os.killpg, job.pid), (os.kill, command)):
        os.kill(command, signal.SIGSTOP)
        wait_until(lambda: state(job.pid) == "T", "`run` to stop with the command")
        send(target, signal.SIGCONT)
        expect(signal.SIGCONT)

    os.kill(proxy, signal.SIGTERM)  # as systemd would
    os.kill(job.pid, signal.SIGTERM)
    assert (job.finish().status, job.err) == (0, "")


@pytest.mark.parametrize("end", ["the command ends", "run is killed"])
def test_nothing_outlives_it(nobody, end):
    job = nobody.start(*nobody.confined("sh", "-c", "setsid sleep 600 & echo ready; read line"))
    job.wait_for("ready")
    processes = descendants(job.pid)
    assert len(processes) == 4
    if end == "run is killed":
        os.kill(job.pid, signal.SIGKILL)
        wait_until(lambda: not any(map(state, processes)), "every process to end")
    job.finish()
    assert not any(map(state, processes))


def test_if_the_proxy_dies_the_network_stays_shut(nobody, host):
    script = f"""
        curl -fsS http://{API}/; echo ready; read line
        fails curl -s http://{API}/
        {NO_PROXY}
        fails curl -s http://{API}/; fails curl -s http://198.51.100.10/
        exit 7
    """
    job = nobody.start(*nobody.confined(*nobody.bash(script)))
    job.wait_for("ready")
    os.kill(children(job.pid)[0], signal.SIGKILL)
    job.wait_for("the proxy has died")
    job.type("go")
    assert job.finish().status == 7, job
    assert len(host.requests) == 1
