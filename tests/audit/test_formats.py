"""Text from the log stays text, and the page works in a browser."""

import csv
import html
import json
import os
import re
import subprocess

import pytest

from tests.audit.logs import HOSTILE, Log
from tests.support.policies import API, BLOCKED, OTHER
from tests.support.tools import require

# Runs beside the page, since the page's own policy would refuse a script added to it.
DRIVER = """<!doctype html><iframe src="report.html"></iframe><pre id="out"></pre><script>
onload = () => {
  const page = frames[0].document, all = (query) => [...page.querySelectorAll(query)];
  const hosts = () => all("tbody tr:not([hidden])").map((row) => row.cells[0].textContent);
  const click = (title) => all("th button").find((x) => x.textContent === title).click();
  const seen = {first: hosts()};
  click("Down"); seen.descending = hosts();
  click("Down"); seen.ascending = hosts();
  all("#refused")[0].click(); seen.refused = hosts();
  all("#filter")[0].value = "BLOCKED";
  all("#filter")[0].dispatchEvent(new Event("input")); seen.filtered = hosts();
  seen.loaded = frames[0].performance.getEntriesByType("resource").length;
  seen.links = all("[src], [href]").length;
  seen.scripts = page.scripts.length;
  seen.display = frames[0].getComputedStyle(page.body).display;
  seen.marks = all("#timeline line").length;
  seen.steps = all("#timeline g title").map((x) => x.textContent);
  seen.bars = all("#bytes .name").map((x) => x.textContent);
  out.textContent = JSON.stringify(seen);
};
</script>"""


@pytest.fixture
def hostile():
    log = Log(HOSTILE).policy(HOSTILE, environment=HOSTILE)
    log.deny(HOSTILE, "host_mismatch", sandbox=HOSTILE, address=HOSTILE, rule=HOSTILE)
    log.deny(API, HOSTILE).deny(API, HOSTILE)
    del log.records[2]  # a gap, whose warning names the prefix
    return log


@pytest.mark.parametrize("output", ["table", "markdown", "csv", "json", "html"])
def test_no_format_passes_on_a_control_character(cli, hostile, output):
    done = cli("audit", "--format", output, log=hostile)
    assert "]0;x" in done.stdout
    assert "]0;x" in done.stderr
    assert re.sub("\n", "", done.stdout + done.stderr).isprintable()


def test_markdown_keeps_its_cells_and_starts_no_markup(cli, hostile):
    text = cli("audit", "--format=markdown", log=hostile).stdout
    rows = [re.sub(r"\\.", "", line) for line in text.splitlines() if line.startswith("|")]
    assert [row.count("|") for row in rows] == [12] * 4
    assert not set("".join(rows)) & set("<>[]*`")
    assert "<" not in text


def test_csv_holds_no_formula(cli):
    log = Log().deny("=1+1", sandbox=" @a;-b", rule='"x",y')
    [row] = csv.DictReader(cli("audit", "--format=csv", log=log).stdout.splitlines())
    assert (row["host"], row["sandboxes"], row["rules"]) == ("'=1+1", "' @a;'-b", '"x",y')
    assert row["denied"] == "1"


def test_the_page_in_a_browser(cli, tmp_path, variables):
    chromium = require("chromium")
    log = (
        Log().policy(API).allow(API, 1, 900).allow(API, 1, 0).policy(OTHER, second=5, name="0" * 12)
    )
    log.allow(OTHER, 1, 10_000, second=9).deny(BLOCKED).deny(BLOCKED).deny(HOSTILE)
    page = cli("audit", "--format=html", log=log).stdout
    (tmp_path / "report.html").write_text(page, encoding="utf-8")
    (tmp_path / "driver.html").write_text(DRIVER)
    flags = """--headless --dump-dom --allow-file-access-from-files --disable-gpu --disable-quic
        --no-first-run --disable-background-networking --disable-component-update --disable-sync"""
    command = [chromium, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    command.append((tmp_path / "driver.html").as_uri())
    done = subprocess.run(command, env=variables, capture_output=True, encoding="utf-8")
    result = re.search(r'<pre id="out">(.+?)</pre>', done.stdout)
    assert result, done.stderr
    shown = ascii(HOSTILE)[1:-1]
    assert json.loads(html.unescape(result[1])) == {
        "first": [BLOCKED, shown, API, OTHER],
        "descending": [OTHER, API, BLOCKED, shown],
        "ascending": [BLOCKED, shown, API, OTHER],
        "refused": [BLOCKED, shown],
        "filtered": [BLOCKED],
        "loaded": 0,
        "links": 0,
        "scripts": 1,
        "display": "grid",
        "marks": 1,
        "steps": ["10:00:00, 2 allowed, 3 denied", "10:00:09, 1 allowed"],
        "bars": [OTHER, API],
    }
