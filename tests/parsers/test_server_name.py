"""Our reading of a hello's server name, against mitmproxy's and OpenSSL's."""

import ssl
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mitmproxy.tls import ClientHello

from egressgate.wire.hello import server_name

NAME = "api.example.com"


def openssl_hello(name, version=ssl.TLSVersion.TLSv1_3):
    """The handshake message's body, without the record and message headers."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.maximum_version = version
    context.set_alpn_protocols(["h2", "http/1.1"])
    sent = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
    return sent.read()[9:]


def sized(data):
    return len(data).to_bytes(2) + data


def with_extensions(*extensions):
    start = b"\3\3" + bytes(32) + b"\0" + sized(b"\x13\x01") + b"\1\0"
    return start + sized(b"".join(kind.to_bytes(2) + sized(body) for kind, body in extensions))


def names(*hosts):
    return 0, sized(b"".join(b"\0" + sized(host.encode()) for host in hosts))


HELLO = openssl_hello(NAME)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("name", [NAME, "a_b.example.com", None])
def test_reads_what_openssl_writes(name, version):
    assert server_name(openssl_hello(name, version)) == name


others = st.lists(st.tuples(st.integers(17, 65535), st.binary(max_size=40)), max_size=6)


@given(others, others)
def test_finds_the_name_among_any_extensions(before, after):
    assert server_name(with_extensions(*before, names(NAME), *after)) == NAME
    assert server_name(with_extensions(*before, *after)) is None


@pytest.mark.parametrize(
    "hello",
    [
        with_extensions(names(NAME), names("blocked.example.net")),
        with_extensions(names(NAME, "blocked.example.net")),
        with_extensions(names()),
        with_extensions(names("")),
        with_extensions(names(NAME + "\0.example.net")),
        with_extensions() + with_extensions(names(NAME))[-24:],
        with_extensions(names(NAME), (21, b"xx"))[:-1],
    ],
)
def test_refuses_a_hello_with_more_than_one_reading(hello):
    with pytest.raises(ValueError):  # noqa: PT011
        server_name(hello)


@given(st.dictionaries(st.integers(0, len(HELLO) - 1), st.integers(0, 255), max_size=3))
def test_never_accepts_a_name_that_mitmproxy_reads_otherwise(changes):
    hello = bytes(changes.get(index, byte) for index, byte in enumerate(HELLO))
    try:
        ours, theirs = server_name(hello), ClientHello(hello).sni
    except ValueError, EOFError:
        return
    assert ours == (theirs and theirs.lower().removesuffix("."))
