"""Run `egressgate env`, and read its output back as a shell does."""

import subprocess

from tests.support.tools import clean_environment, require

TRUST_FILES = ["apt.conf", "ca-bundle.pem", "ca.pem", "truststore.p12", "wgetrc"]


def run_env(home, *arguments, status=0, warns=False, env=None, **how):
    done = subprocess.run(
        [require("egressgate"), "env", *map(str, arguments)],
        cwd=home,
        env=clean_environment(home) | {name: str(x) for name, x in (env or {}).items()},
        capture_output=True,
        encoding="utf-8",
        **how,
    )
    assert done.returncode == status, done.stderr
    assert not (status and done.stdout), "a shell would evaluate half a result"
    assert bool(done.stderr) == bool(status or warns), done.stderr
    return done


def exported_by(script, shell="sh"):
    """The variables that a program gets from a shell that has evaluated this."""
    command = [require(shell), "-ec", 'eval "$1"; exec "$2" -0', shell]

    def after(script):
        arguments = [*command, script, require("env")]
        # With a socket as its input, bash would read the user's start-up file.
        listing = subprocess.check_output(arguments, env={}, stdin=subprocess.DEVNULL)
        return dict(x.split("=", 1) for x in listing.decode().split("\0")[:-1])

    own = after("")
    return {name: x for name, x in after(script).items() if name not in own}
