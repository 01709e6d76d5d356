"""The sandbox's name server, against dnslib."""

import pytest
from dnslib import QTYPE, RCODE, DNSHeader, DNSQuestion, DNSRecord
from hypothesis import given
from hypothesis import strategies as st

from egressgate.rules.host import parse_host
from egressgate.sandbox.run import names
from egressgate.sandbox.run.names import StandIns, answer
from egressgate.sandbox.run.network import STAND_INS

LABELS = st.lists(st.text("abcXYZ019_", min_size=1, max_size=63), max_size=3)
QUERY = bytes(DNSRecord(DNSHeader(id=7), q=DNSQuestion("api.example.com")).pack())


def query_for(labels, kind=QTYPE.A):
    question = b"".join(bytes([len(x)]) + x for x in labels) + b"\0" + kind.to_bytes(2) + b"\0\1"
    return QUERY[:12] + question


@given(LABELS, st.sampled_from([QTYPE.A, QTYPE.AAAA, QTYPE.TXT, QTYPE.HTTPS]))
def test_a_name_has_one_address_that_leads_back_to_it(labels, kind):
    name, stand_ins = ".".join([*labels, "example.com"]), StandIns([])
    query = DNSRecord(q=DNSQuestion(name, kind))
    lookup = answer(bytes(query.pack()), stand_ins)
    reply = DNSRecord.parse(lookup.reply)
    assert lookup.name == name.lower()
    assert (reply.header.id, reply.header.qr, reply.header.rcode) == (query.header.id, 1, 0)
    assert str(reply.q.qname) == f"{name}."  # resolvers may check its case
    found = [stand_ins.name_of(str(x.rdata)) for x in reply.rr]
    assert found == ([lookup.name] if kind == QTYPE.A else [])


def check(query):
    """Any reply is small, is not itself answered, and names only what can be logged."""
    stand_ins = StandIns([])
    if lookup := answer(query, stand_ins):
        assert lookup.reply[:2] == query[:2]
        assert len(lookup.reply) <= len(query) + 16
        assert answer(lookup.reply, stand_ins) is None
        assert lookup.name is None or parse_host(lookup.name) == lookup.name
    return lookup


@given(st.binary(max_size=40), st.integers(0, len(QUERY)), st.integers(0, len(QUERY)))
def test_a_damaged_query(noise, start, end):
    check(QUERY[:start] + noise + QUERY[end:])


@given(st.lists(st.binary(min_size=1, max_size=63), max_size=6))
def test_any_labels(labels):
    name = check(query_for(labels)).name
    assert name is None or name.count(".") == len(labels) - 1


@pytest.mark.parametrize(
    ("query", "code"),
    [
        (query_for([b"api.example", b"com"]), RCODE.NXDOMAIN),
        (query_for([]), RCODE.NXDOMAIN),
        (query_for([b"203", b"0", b"113", b"7"]), RCODE.NXDOMAIN),
        (query_for([b"1", b"0", b"18", b"198", b"in-addr", b"arpa"], QTYPE.PTR), RCODE.NXDOMAIN),
        (QUERY[:12] + b"\xc0\x0c\0\1\0\1", RCODE.FORMERR),
        (QUERY[:-1], RCODE.FORMERR),
    ],
)
def test_queries_with_no_answer(query, code):
    reply = DNSRecord.parse(check(query).reply)
    assert (reply.header.rcode, reply.rr) == (code, [])


def test_addresses_are_given_again_but_never_a_kept_one(monkeypatch):
    monkeypatch.setattr(names, "STAND_INS", next(STAND_INS.subnets(new_prefix=29)))
    stand_ins = StandIns(["db.example.com"])
    kept = stand_ins.address_of("db.example.com")
    for name in [f"n{x % 9}.example.com" for x in range(30)]:
        assert stand_ins.name_of(stand_ins.address_of(name)) == name
    assert stand_ins.name_of(kept) == "db.example.com"
