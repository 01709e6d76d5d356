import doctest
import pickle
from pathlib import Path

import pytest

import egressgate

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", ["docs/library.md", "docs/webtools.md", "proxy/egressgate/__init__.py"]
)
def test_the_examples_run(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = Path(page).read_text().replace("```", "").replace('"""', "")
    examples = doctest.DocTestParser().get_doctest(text, {"egressgate": egressgate}, page, page, 0)
    results = doctest.DocTestRunner(verbose=False).run(examples)
    assert results.attempted > results.failed == 0


def test_the_page_names_all_that_is_exported():
    page = (ROOT / "docs/library.md").read_text()
    assert [name for name in egressgate.__all__ if f"`{name}" not in page] == []


def test_the_keywords_are_the_proxys_options(tmp_path):
    config, blocked, mirrors = (tmp_path / x for x in ("a.yaml", "blocked.txt", "mirrors.txt"))
    config.write_text(
        "- {name: a, networking: {type: unrestricted}}\n"
        "- {name: b, networking: {type: limited, allow_package_managers: true}}\n"
    )
    blocked.write_text("old.example.com")
    mirrors.write_text("*.example.com")
    policy = egressgate.load(config, environment="b", blocklist=blocked, package_hosts=str(mirrors))
    reasons = [policy.decide(x).reason for x in ("new.example.com", "old.example.com", "crates.io")]
    assert reasons == ["package_manager", "blocklisted", "host_not_allowed"]


def test_an_error_holds_its_problems_even_across_processes(tmp_path):
    (path := tmp_path / "a.yaml").write_text("type: limited\nallowed_hosts: ['*', 'a:1']")
    with pytest.raises(egressgate.InvalidFile) as caught:
        egressgate.load(path)
    error = pickle.loads(pickle.dumps(caught.value))
    assert [(x.file, x.line) for x in error.problems] == [(str(path), 2)] * 2
    assert str(error) == "\n".join(map(str, caught.value.problems))
