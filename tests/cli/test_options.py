import re
from pathlib import Path

from egressgate.settings import OPTIONS


def test_variables_stand_for_options(run):
    variables = {"EGRESSGATE_CONFIG": "a b.yaml", "EGRESSGATE_ALLOW_HOST": "a.example, b.example"}
    files = {"a b.yaml": "{type: limited, allowed_hosts: [c.example]}"}
    result = run("explain", "a.example", "b.example", "c.example", files=files, **variables)
    assert result.returncode == 0


def test_an_option_replaces_its_variable(run):
    result = run("explain", "--allow-host", "a", "a", "b", EGRESSGATE_ALLOW_HOST="b")
    assert re.findall(r"^\w+", result.stdout, re.M) == ["allow", "deny"]


def test_the_options_table_names_every_option_in_each_form():
    page = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    rows = re.findall(r"^\| (?:`-c`, )?`(--[\w-]+) ?(.*?)` \| `(\w+)` \| (.+?) \|", page, re.M)
    not_in_stock = {"listen": "its own"} | dict.fromkeys(
        ["transparent", "workers", "admin"], "none"
    )
    assert rows == [
        (x.flag, x.metavar, x.variable, not_in_stock.get(x.name, f"`egress_{x.name}`"))
        for x in OPTIONS
    ]
