"""Ask real Squid for hosts, in a network that has only loopback.

Squid asks only port 53 for names, so this is a program of its own, in a namespace where that port
is free. It reads a case as JSON on stdin, and writes what happened on stdout.
"""

import json
import socket
import sys
import threading
from ipaddress import ip_address
from pathlib import Path

from bench.errors import CannotRun
from bench.isolation import RESOLVER, isolate
from tests.support import messages
from tests.support.messages import Reply
from tests.support.origins import HttpOrigin
from tests.support.resolver import StubResolver
from tests.support.squid import running_squid
from tests.support.stream import Stream
from tests.support.waiting import wait_until

PORT = 3128
CLIENT = ip_address("127.0.0.9")  # Squid looks up its client's name, whatever the rules
RULES = f"""
include fragment.conf
http_access allow all
dns_nameservers {RESOLVER}
hosts_file none
"""


def ask(squid, directory, fragment, hosts, answers, urls):
    dns = StubResolver()
    for name, addresses in answers.items():
        dns.answer(name, *addresses)
    _serve_on_port_53(dns)
    Path(directory, "fragment.conf").write_text(fragment)
    with (
        running_squid(squid, directory, PORT, RULES, str(CLIENT)) as process,
        HttpOrigin(port=80),
        HttpOrigin(address="::1", port=80),
    ):
        wait_until(lambda: "Accepting HTTP" in process.output, "Squid's messages")
        return {
            "get": {x: _status(messages.request(f"http://{x}/")) for x in hosts},
            "connect": {x: _status(messages.connect(f"{x}:80")) for x in hosts},
            "urls": {x: _status(messages.request(x)) for x in urls},
            "lookups": sorted(set(dns.asked()) - {CLIENT.reverse_pointer}),
            "messages": process.output,
        }


def _status(request):
    stream = Stream.dial(PORT, str(CLIENT))
    with stream.sock:
        return Reply(stream.send(request)).status


def _serve_on_port_53(dns):
    front, back = socket.socket(type=socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
    front.bind((RESOLVER, 53))
    address, _, port = dns.address.partition(":")
    back.connect((address, int(port)))

    def relay():
        while True:
            question, peer = front.recvfrom(4096)
            back.send(question)
            front.sendto(back.recv(4096), peer)

    threading.Thread(target=relay, daemon=True).start()


if __name__ == "__main__":
    try:
        isolate()
    except CannotRun as error:
        json.dump({"cannot_run": str(error)}, sys.stdout)
    else:
        json.dump(ask(**json.load(sys.stdin)), sys.stdout)
