"""The plain list, read back as `--package-hosts` reads it."""

import pytest

from egressgate.files.host_list import read_host_list
from egressgate.parity.export import hosts
from tests.export.samples import HOSTILE_NAME, near, policy, tangle


@pytest.fixture
def read_back(tmp_path):
    def read_back(policy):
        (path := tmp_path / "hosts.txt").write_text(hosts.export(policy).text)
        return read_host_list(path)

    return read_back


def test_entries_and_package_hosts_keep_their_order(read_back):
    rules = policy("*.example.com", "2600::1", packages=["crates.io", "2600::1"], name=HOSTILE_NAME)
    assert read_back(rules) == ("*.example.com", "2600::1", "crates.io")


def test_a_wildcard_with_a_blocked_part_is_left_out_but_not_the_entries_under_it(read_back):
    rules = policy(
        *("*.example.com", "a.example.com", "*.b.example.com", "*.example.org", "a.example.net"),
        blocklist=["b.example.com", "example.org", "*.example.net"],
    )
    assert read_back(rules) == ("a.example.com", "*.b.example.com", "*.example.org")
    assert hosts.export(rules).notes[0].startswith("Left out *.example.com: ")


@pytest.mark.parametrize("seed", range(10))
def test_it_never_opens_more(read_back, seed):
    rules = tangle(seed)
    exported = policy(*read_back(rules))
    assert [host for host in near(rules) if exported.judge(host) and not rules.judge(host)] == []
