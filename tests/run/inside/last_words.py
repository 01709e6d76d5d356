"""Once told to, send requests and end without waiting for any reply."""

import socket
import sys

address = socket.gethostbyname("blocked.example.net")  # noqa: TID251
print("ready", flush=True)
for number in range(int(sys.stdin.readline())):
    with socket.create_connection((address, 80)) as sock:
        sock.send(b"GET / HTTP/1.1\r\nHost: n%d.example.net\r\n\r\n" % number)
