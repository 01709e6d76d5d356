import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from egressgate.rules.environment import Environment, Networking

BLOCK = "{type: limited, allowed_hosts: [api.example.com]}"
OPEN = "{type: unrestricted}"
RULES = Networking(allowed_hosts=("api.example.com",))
REQUEST = f"{{name: a, config: {{type: cloud, networking: {BLOCK}}}}}"
RESPONSE = json.dumps(
    {
        "id": "env_01",
        "type": "environment",
        "name": "a",
        "description": None,
        "metadata": {"allowed_hosts": "a note"},
        "scope": "organization",
        "state": "active",
        "created_at": "2026-11-01T00:00:00Z",
        "archived_at": None,
        "config": {
            "type": "cloud",
            "network_id": "net_01",
            "networking": RULES.as_block() | {"allow_mcp_servers": False},
            "packages": {"type": "packages"}
            | {x: [] for x in ("apt", "cargo", "gem", "go", "npm", "pip")},
        },
    }
)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        pytest.param(REQUEST, "a", id="request"),
        pytest.param(RESPONSE, "a", id="response"),
        pytest.param(f'{{"data": [{RESPONSE}], "has_more": false}}', "a", id="API list"),
        pytest.param(f"environments: [{REQUEST}]\nagents: [{{model: m}}]", "a", id="own list"),
        pytest.param(f"[{REQUEST}]", "a", id="bare list"),
        pytest.param(f"config: {{networking: {BLOCK}}}", None, id="config without type"),
        pytest.param(f"type: cloud\nnetworking: {BLOCK}", None, id="config"),
        pytest.param(f"networking: {BLOCK}", None, id="networking"),
        pytest.param(f"name: a\ntype: environment\nnetworking: {BLOCK}", "a", id="flat"),
        pytest.param(BLOCK, None, id="block"),
        pytest.param(f"x-networking: &n {BLOCK}\nconfig: {{networking: *n}}", None, id="anchor"),
        pytest.param(f"networking: {BLOCK}\nallowed_tools: [a]\nmcp_servers: []", None, id="extra"),
    ],
)
def test_shapes(read, text, name):
    assert read(text) == ([Environment(name, RULES)], [])


@pytest.mark.parametrize("form", ["[A, B]", "A\n---\nB", "data: [A]\nenvironments: [B]"])
def test_several_environments(read, form):
    text = form.replace("A", REQUEST).replace("B", OPEN)
    unrestricted = Environment(None, Networking("unrestricted"))
    assert read(text) == ([Environment("a", RULES), unrestricted], [])


@pytest.mark.parametrize(
    ("rest", "self_hosted", "line", "advice"),
    [
        ("", False, 1, "would make this environment unrestricted"),
        ("config: null", False, 2, "would make this environment unrestricted"),
        ("config:\n  networking:", False, 2, "would make this environment unrestricted"),
        ("config:\n  packages: {pip: [a]}", False, 2, "would make this environment unrestricted"),
        ("config:\n  type: self_hosted", True, 2, "API limits nothing"),
        ("type: self_hosted", True, 1, "API limits nothing"),
    ],
)
def test_no_networking_is_valid_with_a_warning(read, rest, self_hosted, line, advice):
    environments, (problem,) = read(f"name: a\n{rest}")
    assert environments == [Environment("a", None, self_hosted, has_packages="packages" in rest)]
    assert (problem.severity, problem.line) == ("warning", line)
    assert advice in problem.message


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (f"networking: {OPEN}\nblocked_hosts: [example.net]", "--blocklist"),
        (f"networking: {BLOCK}\narchived_at: 2026-11-01", "archived"),
    ],
)
def test_other_warnings(read, text, advice):
    _, (problem,) = read(text)
    assert (problem.severity, problem.line) == ("warning", 2)
    assert advice in problem.message


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        (f"config:\n  netwroking: {BLOCK}", 2, "Did you mean `networking`?"),
        (f"name: a\nNetworking: {BLOCK}", 2, "Did you mean `networking`, under `config`?"),
        (f"name: a\nconfg: {{networking: {BLOCK}}}", 2, "Did you mean `config`?"),
        (f"networking: {OPEN}\nnetwroking: {BLOCK}", 2, "Did you mean `networking`?"),
        (f"networking: {OPEN}\nallowed_host: [a]", 2, "Did you mean `allowed_hosts`, under"),
        (f"networking: {OPEN}\nallowed_hosts: [a]", 2, "It goes under `networking`"),
        (f"networking: {OPEN}\ntype: limited", 2, "It goes under `networking`"),
        (f"config: {{networking: {OPEN}}}\ntype: limited", 2, "It goes under `networking`"),
        (f"config: {{networking: {OPEN}}}\ntype: self_hosted", 2, "It goes under `config`"),
        (f"config: {{networking: {OPEN}}}\nnetworking: {BLOCK}", 2, "It goes under `config`"),
        (f"data: [{OPEN}]\nallowed_hosts: [a]", 2, "It goes under `networking`"),
        (f"config:\n  packages:\n    networking: {BLOCK}", 3, "It goes under `config`"),
        (f"config:\n  config: {{networking: {BLOCK}}}", 2, "at the top"),
        ("networking:\ntype: limited", 2, "It goes under `networking`"),
        ("name: a\nallowed_hosts: [a]", 2, "It goes under `networking`"),
        (f"config:\n  type: Cloud\n  networking: {BLOCK}", 2, "`cloud` or `self_hosted`"),
        (f"type: self_hosted\nnetworking: {BLOCK}", 2, "takes no `networking`"),
        ("type: self_hosted\npackages: {pip: [a]}", 2, "takes no `packages`"),
        (f"networking: {BLOCK}\npackages: {{pip: [a]}}", 2, "`allow_package_managers: true`"),
        (f"networking: {OPEN}\npackages: [a]", 2, "must be a mapping"),
        (f"networking: {OPEN}\npackages: {{pip: a}}", 2, "`packages.pip` must be a list"),
        ("name: a\nconfig: cloud", 2, "must be a mapping"),
        ("name: a\ntype: agent", 2, "is not an environment's"),
        ("name: a\ntype: [limited]", 2, "is not an environment's"),
        ("name: a\nmodel: m", 1, "an agent"),
        ("name: a\nenvironment_id: ./a.yaml", 1, "a deployment"),
        ("services: {}", 1, "not an environment"),
        ("api.example.com", 1, "Expected a mapping"),
        ("", None, "holds no environment"),
        ("data: []", None, "holds no environment"),
    ],
)
def test_a_slip_is_one_error_with_its_line_and_fix(read, text, line, advice):
    _, (problem,) = read(text)
    assert (problem.severity, problem.line) == ("error", line)
    assert advice in problem.message


@pytest.mark.parametrize("block", [OPEN, "{type: limited, allow_package_managers: true}"])
def test_packages_are_fine_where_they_can_be_fetched(read, block):
    assert read(f"networking: {block}\npackages: {{cargo: [serde]}}")[1] == []


def test_all_errors_come_at_once_in_the_order_of_their_lines(read):
    text = """\
- not a mapping
- name: a
  name: b
  config:
    packages: {cargo: [serde]}
    networking:
      type: limited
      allowed_host: []
      allowed_hosts:
        - example.com:443
        - https://example.com
      allow_mcp_servers: "false"
- netwroking: {type: limited}
"""
    places = [str(x).partition(": error: ")[0] for x in read(text)[1]]
    assert places == [f"environment.yaml:{x}" for x in (1, 3, 5, 8, 10, 11, 12, 13)]


keys = st.sampled_from(
    ["config", "networking", "type", "allowed_hosts", "packages", "data", "name"]
)
values = st.sampled_from([None, True, "limited", "unrestricted", "self_hosted", "*", "\x1b[2J"])
trees = st.recursive(
    values, lambda x: st.lists(x, max_size=2) | st.dictionaries(keys, x, max_size=4), max_leaves=8
)


@given(trees)
def test_any_tree_gives_rules_or_a_printable_problem(read, tree):
    text = json.dumps(tree)
    environments, problems = read(text)
    assert problems or (environments and all(x.networking for x in environments))
    assert all(str(x).isprintable() for x in problems)
    if any(x.networking == Networking("unrestricted") for x in environments):
        assert '"type": "unrestricted"' in text


def test_no_lost_character_or_line_opens_more(read):
    text = (
        "name: a\nconfig:\n  type: cloud\n  networking:\n    type: limited\n"
        "    allow_package_managers: false\n    allowed_hosts:\n    - a\n"
    )
    lines = text.splitlines(keepends=True)
    damaged = [whole[:n] + whole[n + 1 :] for whole in (text, lines) for n in range(len(whole))]
    for pieces in damaged:
        environments, problems = read("".join(pieces))
        if not problems:
            assert environments[0].networking in (Networking(), Networking("limited", ("a",)))
