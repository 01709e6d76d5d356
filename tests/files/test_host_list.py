import hashlib

import pytest

from egressgate.files.host_list import BUILT_IN_PACKAGE_HOSTS, read_host_list
from egressgate.files.problems import InvalidFile


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_one_pattern_a_line(write, encoding, newline):
    lines = ["Example.com", "", "# a comment\u2028example.org", "\t*.example.net  # another"]
    path = write(newline.join(lines).encode(encoding), "hosts.txt")
    assert read_host_list(path) == ("example.com", "*.example.net")


def test_every_bad_line_is_reported(write):
    path = write("example.com\n0.0.0.0 example.net\n\n.example.org\n- example.com", "hosts.txt")
    with pytest.raises(InvalidFile) as caught:
        read_host_list(path)
    assert [x.place for x in caught.value.problems] == [f"{path}:{x}" for x in (2, 4, 5)]


def test_the_package_list_is_the_documented_one():
    hosts = read_host_list(BUILT_IN_PACKAGE_HOSTS)
    digest = hashlib.sha256("".join(f"{x}\n" for x in sorted(hosts)).encode()).hexdigest()
    assert len(hosts) == 36
    assert digest == "a1e12804a8fa10e9dbc0333622355ba764308362db34188c4b6aaf60f29910c2"
