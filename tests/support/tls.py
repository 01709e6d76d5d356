"""A throwaway certificate authority, and TLS hellos built byte by byte."""

import ssl

import trustme

ENCRYPTED_CLIENT_HELLO = 0xFE0D
PADDING = 21


class Authority:
    """Signs for the mock origins. `path` is its certificate, for whoever should trust it."""

    def __init__(self, directory):
        self._ca = trustme.CA()
        self.path = directory / "origin-ca.pem"
        self._ca.cert_pem.write_to_path(self.path)

    def server_context(self, *names, **details):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._ca.issue_cert(*names, **details).configure_cert(context)
        return context

    def client_context(self):
        return ssl.create_default_context(cafile=self.path)


def client_hello(name, extensions=None, record_size=16384):
    """A hello for `name` (None for no name), in records of at most `record_size` bytes."""
    fields = {43: _sized(1, b"\x03\x04")}  # supported_versions: TLS 1.3
    if name is not None:
        fields[0] = _sized(2, b"\x00" + _sized(2, name.encode("latin-1")))
    fields = (extensions or {}) | fields  # the name comes last, so a parser must read it all
    body = b"".join(
        [
            b"\x03\x03",
            bytes(range(32)),  # random
            _sized(1, b""),  # session id
            _sized(2, b"\x13\x01"),  # cipher suites
            _sized(1, b"\x00"),  # compression methods
            _sized(2, b"".join(kind.to_bytes(2) + _sized(2, v) for kind, v in fields.items())),
        ]
    )
    message = b"\x01" + _sized(3, body)
    parts = (message[i : i + record_size] for i in range(0, len(message), record_size))
    return b"".join(b"\x16\x03\x01" + _sized(2, part) for part in parts)


def dummy_ech():
    """The extension that browsers send when they have no ECH configuration for a site."""
    outer, suite, config_id = b"\x00", b"\x00\x01\x00\x01", b"\x2a"
    payload = outer + suite + config_id + _sized(2, bytes(32)) + _sized(2, bytes(144))
    return {ENCRYPTED_CLIENT_HELLO: payload}


def _sized(width, data):
    return len(data).to_bytes(width) + data
