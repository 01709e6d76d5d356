"""Files that are replaced, and sockets that are bound, while the command runs."""

import socket

import pytest

from tests.probe.network import API
from tests.run.host import vault

AWAIT = 'soon() { for _ in $(seq 400); do "$@" && return; sleep 0.05; done; false; }'


def rename_over(path, new):
    new.replace(path)


def move_aside(path, new):
    path.rename(f"{path}~")
    new.rename(path)


def remove_first(path, new):
    path.unlink()
    new.rename(path)


def link_anew(path, new):
    (link := path.with_name("link")).symlink_to(new)
    link.replace(path)


@pytest.mark.parametrize("save", [rename_over, move_aside, remove_first, link_anew])
def test_a_file_that_is_saved_anew_is_guarded_again(nobody, host, save):
    token, policy = nobody.write("token", "the-first-secret"), nobody.home / "environment.yaml"
    nobody.write("vault.json", vault(A={"secret_value_file": "token"}))
    script = f"""
        {AWAIT}
        echo ready; read
        soon test ! -r token; soon test ! -w environment.yaml
        fails chmod 600 token; fails cat token; fails rm -f "$(realpath token)"
        grep -q edited environment.yaml
        curl -fsS -H "X-Key: $A" https://{API}/
    """
    job = nobody.start(*nobody.confined(*nobody.bash(script), options=["--vault=vault.json"]))
    job.wait_for("ready")
    save(token, nobody.write("next-token", "the-second-secret"))
    save(policy, nobody.write("next-policy", policy.read_text() + "\n# edited\n"))
    job.type("")
    assert job.finish().status == 0, job
    assert host.requests[0].headers["x-key"] == "the-first-secret"


def test_a_socket_that_is_bound_later_is_hidden_but_not_the_commands_own(nobody, host):
    bind = "import socket; s = socket.socket(1); s.bind('own.sock'); print('ready'); input()"
    script = f"""
        {AWAIT}
        python -IS -uc "{bind}"
        soon test -f late.sock
        test -S own.sock
    """
    job = nobody.start(*nobody.confined(*nobody.bash(script)))
    job.wait_for("ready")
    server = nobody.enter_context(host.make_here(lambda: socket.socket(socket.AF_UNIX)))
    server.bind(str(nobody.home / "late.sock"))
    job.type("")
    assert job.finish().status == 0, job
