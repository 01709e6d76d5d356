"""The invariants, on every sample cut at every byte, and on seeded mutations of each."""

from functools import partial
from random import Random

import pytest

from tests.parsers import samples
from tests.parsers.invariants import (
    check_chunked,
    check_host,
    check_opening,
    check_pattern,
    check_reply,
    check_request,
)

MUTATIONS = 300


def hold(check, seeds):
    """Run a check on the seeds and their mutations. Returns what it made of the seeds."""
    random = Random(1)
    for seed in seeds:
        for _ in range(MUTATIONS):
            data = samples.mutate(seed, random)
            points = [random.randrange(1000) for _ in range(random.randint(1, 6))]
            try:
                check(data, points)
            except Exception as error:
                error.add_note(f"for {data!r}, cut at {points}")
                raise
    return [check(seed, range(len(seed))) for seed in seeds]


@pytest.mark.parametrize("tunnel", samples.TUNNELS, ids=["to the proxy", "in a tunnel"])
def test_requests(tunnel):
    parsed = hold(partial(check_request, tunnel=tunnel), samples.REQUESTS)
    assert len(list(filter(None, parsed))) >= 6


@pytest.mark.parametrize("asked", samples.ASKED, ids=["GET", "HEAD", "HTTP/1.0", "upgrade"])
def test_replies(asked):
    *replies, switch = hold(partial(check_reply, request=asked), samples.REPLIES)
    assert [reply.status for reply in replies] == [200, 200, 404, 204, 304, 103]
    assert (switch is not None) == bool(asked.upgrade)


def test_chunked_bodies():
    contents = hold(check_chunked, samples.CHUNKED_BODIES)
    assert contents == [b"", b"hello0123456789", b"\r\n0\r\n\r\n", b"\n\n\n", b"a"]


def test_openings():
    protocols, names = zip(*hold(check_opening, samples.OPENINGS), strict=True)
    assert protocols == (*["tls"] * 4, "http", "other", "other")
    assert names[:4] == ("api.example.com", "api.example.com", None, "api.example.com")


@pytest.mark.parametrize("check", [check_host, check_pattern])
def test_names(check):
    hold(lambda data, _: check(data.decode(errors="replace")), [x.encode() for x in samples.NAMES])
