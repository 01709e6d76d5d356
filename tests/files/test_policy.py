from pathlib import Path

import pytest

from egressgate.files.policy import load_policy
from egressgate.files.problems import InvalidFile
from egressgate.settings import CannotRun, Settings

CONFIGS = Path(__file__).parents[2] / "configs"
EXAMPLES = {  # a host that each allows, and one that it refuses
    "api-access.yaml": ("a.cdn.example.com", "cdn.example.com"),
    "deny-all.yaml": (None, "example.com"),
    "rust-build.yaml": ("index.crates.io", "github.com"),
    "self-hosted-worker.yaml": ("api.anthropic.com", "crates.io"),
}
SEVERAL = """\
- {name: a, networking: {type: limited, allowed_hosts: [a.example.com]}}
- {name: b}
- {name: twin, networking: {type: limited}}
- {name: twin, networking: {type: unrestricted}}
"""


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.name)
def test_the_examples(path):
    allowed, refused = EXAMPLES[path.name]
    policy, warnings = load_policy(Settings(config=path))
    assert (policy.environment, warnings) == (path.stem, [])
    assert policy.decide(allowed) if allowed else not policy.networking.allowed_hosts
    assert not policy.decide(refused)


@pytest.mark.parametrize(
    ("config", "advice"),
    [("{type: cloud}", "`networking: {type: limited"), ("{type: self_hosted}", "of their own")],
)
def test_no_networking_is_never_enforced(write, config, advice):
    path = write(f"name: a\nconfig: {config}")
    with pytest.raises(InvalidFile) as caught:
        load_policy(Settings(config=path, allow_host=("example.com",)))
    assert str(caught.value).startswith(f"{path}:2: error: ")
    assert advice in str(caught.value)


@pytest.mark.parametrize("options", [{}, {"environment": "a", "allow_host": ("example.com",)}])
def test_a_missing_config_option(options):
    with pytest.raises(CannotRun, match="--config FILE"):
        load_policy(Settings(**options))


def test_the_chosen_environment_brings_only_its_own_warnings(write):
    policy, warnings = load_policy(Settings(config=write(SEVERAL), environment="a"))
    assert (policy.networking.allowed_hosts, warnings) == (("a.example.com",), [])


@pytest.mark.parametrize(
    ("text", "name", "advice"),
    [
        (SEVERAL, None, 'holds 4 environments. Pick one with --environment: "a", "b"'),
        (SEVERAL, "twin", ':4: error: 2 environments are named "twin"'),
        (SEVERAL, "c", 'No environment is named "c". The file names "a"'),
        ("type: limited", "c", "The file names none"),
        ("type: limited\n---\ntype: unrestricted", None, "Keep one, or name them"),
    ],
)
def test_the_environment_is_never_guessed(write, text, name, advice):
    with pytest.raises(InvalidFile, match=advice):
        load_policy(Settings(config=write(text), environment=name))


def test_allow_host_adds_to_a_file_or_stands_for_one(write):
    config = write("{type: limited, allowed_hosts: [a, b]}")
    for path, hosts in [(config, ("a", "b", "c")), (None, ("b", "c"))]:
        policy, _ = load_policy(Settings(config=path, allow_host=("b", "c")))
        assert policy.networking.allowed_hosts == hosts


def test_package_hosts_replaces_the_list(write):
    config = write("{type: limited, allow_package_managers: true}")
    mirrors = write("mirror.example.com", "hosts.txt")
    policy, _ = load_policy(Settings(config=config, package_hosts=mirrors))
    assert policy.decide("mirror.example.com").reason == "package_manager"
    assert not policy.decide("crates.io")


def test_add_host_pins_a_name_without_listing_it():
    pins = (("db.example.com", "10.0.0.5"), ("db.example.com", "10.0.0.6"))
    policy, _ = load_policy(Settings(allow_host=("example.com",), add_host=pins))
    assert policy.addresses.known_addresses("db.example.com") == ("10.0.0.5", "10.0.0.6")
    assert not policy.decide("db.example.com")


@pytest.mark.parametrize(
    ("kind", "options", "start"),
    [
        ("unrestricted", {"allow_host": ("a",)}, "--allow-host: warning: The environment is unr"),
        ("limited", {"allow_host": ("*.com",)}, '--allow-host: warning: "*.com" covers'),
        ("limited", {"allow_tcp": (("a", 22),)}, "--allow-tcp: warning: a:22 opens nothing"),
    ],
)
def test_an_option_that_misleads(write, kind, options, start):
    _, (warning,) = load_policy(Settings(config=write(f"type: {kind}"), **options))
    assert str(warning).startswith(start)


def test_on_reload_a_list_is_emptied_by_a_comment_but_not_by_a_blank_file(write):
    settings = Settings(allow_host=("a",), blocklist=write("", "hosts.txt"))
    _, (warning,) = load_policy(settings)
    assert "refuses nothing" in warning.message
    write("a", "hosts.txt")
    previous, _ = load_policy(settings)
    write("\n", "hosts.txt")
    with pytest.raises(InvalidFile, match="leave a # comment"):
        load_policy(settings, previous=previous)
    write("# none", "hosts.txt")
    assert load_policy(settings, previous=previous)[0].blocklist == ()
