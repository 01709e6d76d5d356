"""One side of TLS, with its peer's bytes cut anywhere."""

import asyncio
from random import Random

import pytest

from egressgate.files.authority import new_authority
from egressgate.net.certificates import Certificates
from egressgate.net.tls_session import TlsSession, origin_context
from tests.parsers.invariants import cut
from tests.support.policies import API


@pytest.mark.parametrize("seed", range(20))
def test_all_arrives_however_it_is_cut_and_whenever_we_say_goodbye(seed):
    random, authority = Random(seed), new_authority()
    ours = TlsSession(asyncio.run(Certificates(authority).make(API, "asker", is_allowed=True)))
    peer = TlsSession(origin_context(authority.chain[-1].decode()), API)
    while not peer.shake(ours.unsent()):
        ours.shake(peer.unsent())
    assert ours.shake(peer.unsent())

    messages = [random.randbytes(random.choice([1, 16383, 16384, 16385, 70_000])) for _ in range(4)]
    sealed = b"".join(map(peer.encrypt, messages)) + peer.goodbye()
    pieces = cut(sealed, [random.randrange(len(sealed)) for _ in range(8)])
    received, moment = b"", random.randrange(len(pieces))
    for number, piece in enumerate(pieces):
        if number == moment:
            assert peer.decrypt(ours.goodbye()) == b""
        received += ours.decrypt(piece)
    is_intact = received == b"".join(messages)
    assert is_intact
    assert [(x.has_ended, x.has_failed) for x in (ours, peer)] == [(True, False)] * 2
