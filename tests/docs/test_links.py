import re

import pytest

from tests.docs.pages import PAGES, ROOT, prose


def links(page):
    found = re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), (target, anchor)


def test_the_readme_leads_to_every_page():
    assert set(ROOT.glob("docs/*.md")) <= {target for target, _ in links(ROOT / "README.md")}


def test_the_architecture_page_names_every_package_and_no_other():
    table = prose(ROOT / "docs/architecture.md").partition("## Packages")[2].partition("\n## ")[0]
    named = {x for cell in re.findall(r"^\| (`.*?) \|", table, re.M) for x in cell.split(", ")}
    parts = (ROOT / "proxy/egressgate").glob("[a-z]*")
    assert named == {f"`{x.name}{'/' * x.is_dir()}`" for x in parts if x.name != "py.typed"}
