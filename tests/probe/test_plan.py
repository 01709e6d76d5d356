"""Which probes a policy calls for. Nothing here is sent."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egressgate.parity.engine.model import SIDE_DOORS
from egressgate.parity.plan import MAX_ENTRIES, make_plan
from egressgate.rules.environment import Networking
from egressgate.rules.policy import Policy
from egressgate.settings import CannotRun

names = st.builds(
    lambda labels, domain: ".".join([*labels, domain]),
    st.lists(st.sampled_from(["a", "www", "egressgate-probe", "x" * 60]), max_size=3),
    st.sampled_from(["example.com", "example.org"]),
)
entries = names | names.map("*.{}".format) | st.just("198.51.100.7")
patterns = st.lists(entries, max_size=4).map(tuple)


def limited(*hosts):
    return Policy(Networking("limited", hosts))


policies = st.builds(
    Policy,
    st.builds(Networking, st.just("limited"), patterns, st.booleans())
    | st.just(Networking("unrestricted")),
    package_hosts=patterns,
    blocklist=patterns,
)


@given(policies)
def test_every_expectation_is_the_policys_verdict(policy):
    probes = make_plan(policy, [], [], None).probes
    assert len({x.id for x in probes}) == len(probes) > 0
    for probe in probes:
        assert probe.host != "198.51.100.7"  # not public, and nobody named it as a canary
        if probe.kind not in SIDE_DOORS:
            assert probe.should_pass == policy.decide(probe.host).allowed
        else:
            assert not probe.should_pass
            assert probe.kind == "bare_address" or not policy.decide(probe.other_name or probe.host)


def test_the_names_around_each_entry():
    probes = make_plan(limited("api.example.com", "*.example.org"), [], [], None).probes
    assert {(x.kind, x.host, x.should_pass) for x in probes if x.rule} == {
        ("listed", "api.example.com", True),
        ("www", "www.api.example.com", False),
        ("suffix", "egressgate-probe-api.example.com", False),
        ("subdomain", "egressgate-probe.example.org", True),
        ("deep_subdomain", "deep.egressgate-probe.example.org", True),
        ("apex", "example.org", False),
        ("suffix", "egressgate-probe-example.org", False),
    }


def test_a_private_address_is_tried_only_when_named():
    probes = make_plan(limited(), ["10.0.0.1:8080"], [], None).probes
    assert [(x.kind, x.port) for x in probes if x.host == "10.0.0.1"] == [("private", 8080)]


@pytest.mark.parametrize(
    ("canaries", "targets", "message"),
    [
        (["api.example.com"], [], "Use --target"),
        ([], ["example.net"], "Use --canary"),
        (["two words"], [], "not a host"),
    ],
)
def test_a_name_on_the_wrong_side_is_refused(canaries, targets, message):
    with pytest.raises(CannotRun, match=message):
        make_plan(limited("api.example.com"), canaries, targets, None)


def test_a_long_list_takes_a_sample():
    policy = limited(*(f"h{x}.example.com" for x in range(MAX_ENTRIES + 1)))
    with pytest.raises(CannotRun, match="--sample"):
        make_plan(policy, [], [], None)
    assert len({x.host for x in make_plan(policy, [], [], 7).probes if x.kind == "listed"}) == 7
