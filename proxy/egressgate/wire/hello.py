"""The server name in a TLS ClientHello (RFC 8446, 4.1.2 and RFC 6066, 3).

mitmproxy's parser does not check the lengths that a hello declares, cannot tell a malformed name
from none, and would be a fifth of a tunnel's cost. Tests hold this one to agree with it.
"""

from egressgate.rules.host import Host, parse_host


def server_name(hello: bytes) -> Host | None:
    """Read a handshake message's body. Raises `ValueError` unless there is just one reading."""
    size = len(hello)
    try:
        at = 35 + hello[34]  # the version, the random bytes and the session id
        at += 2 + (hello[at] << 8 | hello[at + 1])  # the cipher suites
        at += 1 + hello[at]  # the compression methods
        if at == size:
            return None
        if at + 2 + (hello[at] << 8 | hello[at + 1]) != size:
            raise ValueError("the extensions do not fill the hello")
        at += 2
        name = None
        while at < size:
            end = at + 4 + (hello[at + 2] << 8 | hello[at + 3])
            if hello[at + 1] == hello[at] == 0:  # server_name
                if name is not None:
                    raise ValueError("there are two server names")
                name = _only_name(hello[at + 4 : end])
            at = end
    except IndexError:
        raise ValueError("the hello is cut short") from None
    if at > size:
        raise ValueError("the last extension is cut short")
    return name


def _only_name(extension: bytes) -> Host:
    name = extension[5:]
    if extension[:5] != (len(name) + 3).to_bytes(2) + b"\0" + len(name).to_bytes(2):
        raise ValueError("the extension does not hold exactly one host name")
    return parse_host(name.decode("latin-1"))
