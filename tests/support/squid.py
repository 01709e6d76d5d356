"""Real Squid in the foreground, keeping no cache and writing no files."""

import secrets
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.process import Process
from tests.support.stream import Stream
from tests.support.waiting import wait_until

_TRACELESS = """
access_log none
cache_log /dev/null
cache deny all
cache_mem 0
pinger_enable off
netdb_filename none
pid_filename none
visible_hostname proxy.example.com
"""


@contextmanager
def running_squid(program, folder, port, rules, client="127.0.0.1"):
    """Yields the process, once it answers `client`."""
    config = Path(folder, "squid.conf")
    config.write_text(f"http_port 127.0.0.1:{port}\n{rules}{_TRACELESS}")
    config.chmod(0o644)  # Squid gives up root
    name = f"test{secrets.token_hex(8)}"  # of its shared memory, which two Squids would fight over
    process = Process([program, "-N", "-d1", "-n", name, "-f", config.name], {}, folder)

    def answers():
        with suppress(ConnectionRefusedError), Stream.dial(port, client).sock:
            return True

    try:
        wait_until(lambda: not process.running or answers(), "Squid to listen", 60)
        assert process.running, process.output
        yield process
    finally:
        process.signal(signal.SIGKILL)
        process.wait()
        for segment in Path("/dev/shm").glob(f"{name}-*"):
            segment.unlink()
