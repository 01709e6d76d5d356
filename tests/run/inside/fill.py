"""Send until every buffer on the way is full, print how much that was, and exit."""

import socket
import sys
from contextlib import suppress

sock, sent = socket.create_connection((sys.argv[1], int(sys.argv[2])), timeout=1), 0
with suppress(TimeoutError):
    while sent < 1 << 28:
        sent += sock.send(bytes(65536))
print(sent)
