import json

import pytest

from egressgate.files.problems import Report, UnreadableFile
from egressgate.files.text import MAX_BYTES, read_text
from egressgate.rules.environment import Environment, Networking

NAME = "café 😀"
DATA = {"name": NAME, "networking": {"type": "limited", "allowed_hosts": ["bücher.example.com"]}}
YAML = f"name: {NAME}\nnetworking:\n  type: limited\n  allowed_hosts:\n  - bücher.example.com\n"
FILES = {
    "a.yaml": YAML,
    "a.md": f"---\n{YAML}---\nA description.\n",
    "escaped.json": json.dumps(DATA),
    "tabs.json": json.dumps(DATA, indent="\t", ensure_ascii=False),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_encodings_and_line_ends(read, name, newline, encoding):
    expected = Environment(NAME, Networking(allowed_hosts=("xn--bcher-kva.example.com",)))
    assert read(FILES[name].replace("\n", newline).encode(encoding), name) == ([expected], [])


def test_a_legacy_encoding_is_not_guessed(errors):
    assert errors("type: limited\n# café\n".encode("cp1252")) == [
        "2: This is not Unicode text. Save the file as UTF-8."
    ]


def test_the_size_limit(write, errors):
    assert len(read_text(write(b"#" * MAX_BYTES), Report("file"))) == 8 * 1024 * 1024
    assert errors(b"#" * (MAX_BYTES + 1)) == ["None: The file is larger than the limit of 8 MiB."]


@pytest.mark.parametrize(("name", "cause"), [("missing", "No such file"), (".", "Is a directory")])
def test_an_unreadable_file(tmp_path, name, cause):
    with pytest.raises(UnreadableFile, match=cause):
        read_text(tmp_path / name, Report(name))
