import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from egressgate.files.document import MAX_DEPTH, Mapping, Sequence, is_null, read_documents
from egressgate.files.problems import Report

texts = st.text(
    st.characters(codec="utf-8", exclude_categories=["Cc", "Cn", "Zl", "Zp"]), max_size=6
)
texts |= st.sampled_from(["null", "*.a", "a\tb\n", "\\ud83d", "\\😀", "<<", "# a", "---"])
trees = st.recursive(
    st.none() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


def plain(node):
    if isinstance(node, Mapping):
        return {key: plain(value) for key, value in node.values.items()}
    if isinstance(node, Sequence):
        return [plain(item) for item in node.items]
    return None if is_null(node) else node.text


@pytest.fixture(scope="session")
def parse(write):
    def parse(*file):
        report = Report("file")
        documents = read_documents(write(*file), report)
        report.raise_errors()
        return [plain(x) for x in documents]

    return parse


@given(trees)
def test_what_other_writers_dump_is_read_back(parse, tree):
    dumps = json.dumps([tree]), json.dumps([tree], indent="\t", ensure_ascii=False)
    for text in (*dumps, yaml.safe_dump([tree])):
        assert parse(text) == [[tree]]


def test_anchors_merges_and_folds_read_as_in_pyyaml(parse):
    text = """
a: &a {x: one, y: one}
b: &b {y: two, z: two}
c: {x: own, <<: [*a, *b]}
d: >-  # a comment
  folded
  text
"""
    assert parse(text) == [yaml.safe_load(text)]


def test_plain_words_and_numbers_stay_text(parse):
    assert parse("[no, 1.10, 010]") == [["no", "1.10", "010"]]


def test_empty_documents_are_skipped(parse):
    assert parse("---\n# nothing\n---\na: b\n---\n") == [{"a": "b"}]


def test_a_markdown_body_is_not_read(parse):
    assert parse("---\na: b\n---\n# Title\n---\nc: [\n---\n", "a.md") == [{"a": "b"}]


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        ("allowed_hosts:\n  - *.example.com\n", 2, 'Quote it: "*.example.com".'),
        ("allowed_hosts:\r  - *.example.com\r", 2, 'Quote it: "*.example.com".'),
        ("allowed_hosts: [bücher.example, *.example.com]", 1, 'Quote it: "*.example.com".'),
        ("allowed_hosts: [*example.com]", 1, 'Quote it: "*example.com".'),
        ("allowed_hosts: [*]", 1, 'Quote it: "*".'),
        ("a: &a [*a]", 1, "no anchor"),
        ("a:\n\tb: c\n", 2, "Use spaces"),
        ("a: ü\n\nb: \x1b\n", 3, "control character"),
        ("```yaml\na: b\n```\n", 1, "code fence"),
        ('{\n// why\n"a": 1}', 2, "no comments"),
        ('// why\n{\n  "a": 1\n}', 1, "no comments"),
        ("a:\xa0b\nc: d\n", 1, "no-break space"),
        ("a: [b\nc: d\n", 2, "from line 1"),
        ("a: b\nc: d\na: e\n", 3, '"a" is given twice, first on line 1'),
        ('{"a": 1,\n"a": 2}', 2, "given twice"),
        ("a: {{ b }}", 1, "unfilled template"),
        ("a: !Ref b", 1, "as a tag"),
        ("a: !%C0%80 b", None, "as a tag"),
        ("a: !!python/object/apply:print [b]", 1, "as a tag"),
        ("a:\n  <<: b", 2, "only mappings"),
    ],
)
def test_bad_syntax(errors, text, line, advice):
    assert any(x.startswith(f"{line}: ") and advice in x for x in errors(text)), errors(text)


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("main.tf", 'resource "environment" "a" {}', "Terraform"),
        ("main.tf.json", "{}", "Terraform"),
        ("a.md", "# Title\n", "between two `---` lines"),
        ("a.md", "---\ntype: limited\n", "between two `---` lines"),
    ],
)
def test_other_formats(errors, name, text, advice):
    (error,) = errors(text, name)
    assert advice in error


def test_nesting_is_bounded(parse, errors):
    assert len(parse("[" * MAX_DEPTH + "]" * MAX_DEPTH)) == 1
    assert errors("[" * 100 + "]" * 100) == ["1: Values nest deeper than the limit of 64."]
    assert "nest" in errors("[" * 100_000)[0]  # some versions of libyaml stop this themselves


@pytest.mark.parametrize(("seed", "levels"), [("a", 30), ("a" * 100_000, 3)], ids=["many", "long"])
def test_alias_expansion_is_bounded(errors, seed, levels):
    lines = [f"k{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]" for n in range(levels)]
    (error,) = errors("\n".join([f"k0: &a0 {seed}", *lines]))
    assert "limit of 1,000,000 values" in error
