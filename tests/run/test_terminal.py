"""Under an interactive shell, on a pseudo-terminal of the test's own."""

import os
import shlex
from contextlib import suppress

from tests.support.waiting import PATIENCE, wait_until


class Terminal:
    def __init__(self, user):
        self._fd, theirs = os.openpty()
        user.callback(os.close, self._fd)
        os.set_blocking(self._fd, False)
        self._unread = ""
        # `setsid` forks, since the job leads a session already. Closing the terminal ends it all.
        shell = "setsid", "--ctty", "--wait", "bash", "--norc", "+o", "history", "-ib"
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        user.start(*shell, env={"PS1": "outer> ", "TERM": "dumb"}, **streams)
        os.close(theirs)
        self.expect("outer> ")

    def type(self, keys, *expected):
        os.write(self._fd, keys.encode())
        return "".join(map(self.expect, expected))

    def expect(self, text):
        """All that came before the text."""

        def has_come():
            with suppress(BlockingIOError):
                self._unread += os.read(self._fd, 65536).decode()
            return text in self._unread

        try:
            wait_until(has_come, repr(text), 2 * PATIENCE)
        except AssertionError as error:
            raise AssertionError(f"{error}, after {self._unread!r}") from None
        before, _, self._unread = self._unread.partition(text)
        return before


def test_job_control(user):
    user.write("shout", 'echo ready; while read line; do echo "$line!"; done')
    terminal = Terminal(user)
    terminal.type(shlex.join(user.confined("sh", "shout")) + "\n", "ready")
    terminal.type("one\n", "one!")
    terminal.type("\x1a", "Stopped", "outer> ")
    terminal.type("bg\n", "Stopped")  # it reads the terminal
    terminal.type("fg\n", "fg", "shout")
    terminal.type("two\n", "two!")
    terminal.type("\x03", "0 hosts reached", "outer> ")
    terminal.type("echo status $?\n", "status 130")


def test_an_interactive_shell_inside(nobody):
    inner = shlex.join(nobody.confined("env", "PS1=inner> ", "bash", "--norc", options=["--quiet"]))
    # A script has no job control, so it needs the terminal to be given back.
    nobody.write("script", f'{inner}; echo "status $?"; read line; echo "$line!"')
    terminal = Terminal(nobody)
    said = terminal.type("sh script\n", "inner> ")
    said += terminal.type("sh -c 'echo $((6 * 7)); exec cat'\n", "42")
    said += terminal.type("\x1a", "Stopped", "inner> ")
    said += terminal.type("fg\n", "exec cat")
    said += terminal.type("\x04", "inner> ")
    said += terminal.type("exit 5\n", "status ")
    assert terminal.expect("\r\n") == "5", said
    assert "job control" not in said
    assert "process group" not in said
    terminal.type("back\n", "back!", "outer> ")
