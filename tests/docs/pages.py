"""The manual, as pages and as the blocks of code on them."""

import re
from pathlib import Path
from textwrap import dedent

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]

_BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.M | re.S)


def prose(page):
    return _BLOCK.sub("", page.read_text())


def blocks_on(page, *languages):
    return [dedent(x[3]) for x in _BLOCK.finditer(page.read_text()) if x[2] in languages]


def blocks(*languages, containing=""):
    """Parameters for a test, one for each block."""
    return [
        pytest.param(block, id=f"{page.name}-{number}")
        for page in PAGES
        for number, block in enumerate(blocks_on(page, *languages))
        if re.search(containing, block, re.M)
    ]
