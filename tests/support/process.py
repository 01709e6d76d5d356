"""A child process whose output is collected as it comes."""

import subprocess
import threading

from tests.support.waiting import PATIENCE


class Output:
    """Drains one pipe, unless told to stall."""

    def __init__(self, pipe):
        self._data = bytearray()
        self._flowing = threading.Event()
        self._flowing.set()
        self._thread = threading.Thread(target=self._drain, args=[pipe], daemon=True)
        self._thread.start()

    def read(self):
        return bytes(self._data)

    def stall(self):
        self._flowing.clear()

    def resume(self):
        self._flowing.set()

    def finish(self):
        self.resume()
        self._thread.join(PATIENCE)

    def _drain(self, pipe):
        with pipe:
            while self._flowing.wait() and (data := pipe.read(65536)):
                self._data += data


class Process:
    def __init__(self, command, env, cwd):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self._popen = subprocess.Popen(command, env=env, cwd=cwd, bufsize=0, **pipes)
        self.pid = self._popen.pid
        self.stdout = Output(self._popen.stdout)
        self.stderr = Output(self._popen.stderr)

    @property
    def output(self):
        return (self.stdout.read() + self.stderr.read()).decode(errors="replace")

    @property
    def running(self):
        return self._popen.poll() is None

    def signal(self, number):
        self._popen.send_signal(number)

    def wait(self, timeout=PATIENCE):
        """The exit status, once the process has ended and all its output is in."""
        status = self._popen.wait(timeout)
        self.stdout.finish()
        self.stderr.finish()
        return status

    def stop(self):
        self._popen.terminate()
        try:
            self.wait()
        finally:
            self._popen.kill()
