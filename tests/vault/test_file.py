"""Reading a vault file. tests/files/test_schemas.py has the shapes that the API takes."""

from contextlib import suppress
from pathlib import Path

import pytest

from egressgate.files.document import read_documents
from egressgate.files.problems import InvalidFile, Report
from egressgate.files.rulebook import RulebookFiles
from egressgate.files.vault import read_vault
from egressgate.rules.vault import PLACEHOLDER_PREFIX
from egressgate.settings import Settings
from tests.vault.vaults import SECRET, credential, write_vault

YAML = """\
credentials:
  - auth:
      type: environment_variable
      secret_name: KEY
      networking: {type: limited, allowed_hosts: [api.example.com]}
      %s
"""


def read(path):
    """The credentials, and the problems."""
    report, credentials = Report(path.name), ()
    with suppress(InvalidFile):
        credentials = read_vault(path, report, with_secrets=True).credentials
    return credentials, "\n".join(map(str, report.problems))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "vault.yaml"


@pytest.mark.parametrize("text", ["0123456789", "1.10000000", "2001-01-01", "0x1f1f1f1f"])
def test_a_secret_is_the_text_as_it_is_written(path, text):
    path.write_text(YAML % f"secret_value: {text}")
    (found,), problems = read(path)
    assert (found.secret, problems) == (text.encode(), "")
    assert text not in repr(found)


@pytest.mark.parametrize(
    "line",
    [
        "secret_value: *hunter2",
        "secret_value: !hunter2 rest-of-it",
        "secret_value: &hunter2",
        "secret_value: 'hunter2",
        "secret_value: hunter2: more",
        "secret_value: [hunter2]",
        "secret_value:hunter2: x",
        "secret_value hunter2",
        "secret_value_env: hunter2",
        "secret_value_file: hunter2",
        'secret_value_file: "~hunter2\\0"',
        'secret_value_env: "hunter2\\0"',
        "secret_value: hunter2\n      secret_value: hunter2-again",
        "secret_value: hunter2\n      networking: {type: unrestricted}",
        "secret_value: hunter2\n      secret_value_env: HOME",
        "secret_value: hunter2\n      injection_location: {header: hunter2}",
        "secret_value: " + "hunter2" * 3000,
    ],
    ids=lambda line: line[:70],
)
def test_a_slip_is_an_error_with_a_line_and_without_the_secret(path, line):
    path.write_text(YAML % line)
    _, problems = read(path)
    assert ": error: " in problems
    assert "vault.yaml: " not in problems
    assert "hunter2" not in problems


@pytest.mark.parametrize("content", [b"%b", b"%b\n", b"%b \n \n", b"\xef\xbb\xbf%b\r\n"])
def test_a_secret_file_is_read_beside_the_vault_less_its_line_end(path, content):
    path.with_name("key").write_bytes(content % SECRET)
    (found,), problems = read(write_vault(path, credential(secret_value_file="key")))
    assert (found.secret, problems) == (SECRET, "")


def test_a_slip_that_needs_no_quotation_is_named(path):
    path.write_text(YAML.replace("      ", "\t") % "secret_value: hunter2")
    assert "indented with tabs" in read(path)[1]


def test_names_are_unique_and_at_most_twenty(path):
    many = [credential(f"KEY_{x}", secret_value="long enough") for x in range(21)]
    assert read(write_vault(path, *many[:20]))[1] == ""
    assert "at most 20 credentials" in read(write_vault(path, *many))[1]
    for twin in (credential(), credential(hosts=None)):
        assert "Two credentials are named KEY" in read(write_vault(path, credential(), twin))[1]


@pytest.mark.parametrize(
    ("secret", "warning"),
    [("two\nlines", "line break"), ("abc", "so short"), (PLACEHOLDER_PREFIX, "a placeholder")],
)
def test_a_secret_that_will_surprise_is_warned_of(path, secret, warning):
    _, problems = read(write_vault(path, credential(secret_value=secret)))
    assert warning in problems
    assert "error" not in problems


def test_the_example_is_valid(monkeypatch):
    monkeypatch.setenv("EXAMPLE_API_KEY", SECRET.decode())
    (found,), problems = read(Path(__file__).parents[2] / "configs/research/vault.yaml")
    assert (found.secret, found.in_body, problems) == (SECRET, False, "")


def test_a_vault_that_is_given_as_another_file_is_not_quoted(path):
    path.write_text(YAML % "secret_value: *hunter2")
    with pytest.raises(InvalidFile, match="needs single quotes") as raised:
        read_documents(path, Report(path.name))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("options", "warned_of"),
    [
        ({"no_inspect_host": ("*.example.com",)}, ["*.example.com: see --no-inspect-host."]),
        ({"no_inspect_host": ("example.com", "a.example.com")}, []),
        ({"allow_tcp": (("a.example.com", 443),)}, ["a.example.com:443: see --allow-tcp."]),
        ({"allow_tcp": (("a.example.com", 22),)}, []),
    ],
)
def test_hosts_whose_tls_is_relayed_are_warned_of(path, options, warned_of):
    vault = write_vault(path, credential(hosts=["*.example.com"]))
    settings = Settings(vault=vault, allow_host=("*.example.com",), **options)
    said = [x.message for x in RulebookFiles(settings).read(lambda _: True).warnings]
    assert [x.partition("never sent to ")[2] for x in said if "never sent" in x] == warned_of
