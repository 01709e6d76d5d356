"""Reading a fleet's folder, keys and vault; and `egressgate token`."""

import json
import os
import sys
import time
from ipaddress import ip_network

import pytest
from click.testing import CliRunner

from egressgate.cli.main import main
from egressgate.files.problems import InvalidFile
from egressgate.files.rulebook import RulebookFiles
from egressgate.gate.tokens import verify
from egressgate.settings import CannotRun, Settings
from tests.fleet.site import KEY, NEW_KEY, named
from tests.support.policies import API, BLOCKED, OTHER


def reader(**options):
    files = RulebookFiles(Settings(**options))
    return lambda: files.read(lambda _: True)


def hosts(reading):
    return {name: x.networking.allowed_hosts for name, x in reading.rulebook.policies.items()}


def test_a_name_comes_from_the_environment_or_its_file_and_the_rest_is_skipped(site):
    (site.folder / "bare.YML").write_text("type: limited")
    (site.folder / "list.json").write_text(f'{{"data": [{named("a")}, {named("b")}]}}')
    for name in ("README.md", ".api.yaml", "api.yaml~", "notes.txt", "claude-lock.json"):
        (site.folder / name).write_text("[")
    (site.folder / "folder.yaml").mkdir()
    os.mkfifo(site.folder / "pipe.yaml")
    assert hosts(reader(**site.options)()).keys() == {"api", "other", "bare", "a", "b"}


def test_the_log_may_lie_in_the_folder(site):
    (log := site.folder / "decisions.json").write_text("{}\n{}\n")
    assert hosts(reader(log=log, **site.options)()).keys() == {"api", "other"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_name_that_is_not_text_names_no_environment(site):
    read = reader(**site.options)
    before = hosts(read())
    (site.folder / os.fsdecode(b"caf\xe9.yaml")).write_text("type: limited")
    reading = read()
    assert hosts(reading) == before
    assert ["Rename it" in x.message for x in reading.errors] == [True]


def test_a_range_cannot_have_two_environments(site):
    network = ip_network("127.0.0.0/8")
    reader(config=site.folder, sandbox_range=((network, "api"),) * 2)()
    with pytest.raises(CannotRun, match='both "api" and "other"'):
        reader(config=site.folder, sandbox_range=((network, "api"), (network, "other")))


def test_a_second_file_cannot_take_a_name_until_the_first_gives_it_up(site):
    read = reader(**site.options)
    read()
    (site.folder / "a-copy.yaml").write_text(named("api", BLOCKED))
    reading = read()
    assert hosts(reading)["api"] == (API,)
    assert [x.file for x in reading.errors] == [str(site.folder / "a-copy.yaml")]
    with pytest.raises(InvalidFile, match='named "api" already'):
        reader(**site.options)()
    (site.folder / "api.yaml").unlink()
    reading = read()
    assert (hosts(reading)["api"], reading.errors) == ((BLOCKED,), [])


@pytest.mark.parametrize("text", ["", "[", "name: api", "name: api\nconfig: {type: cloud}"])
def test_a_bad_file_stops_a_start_and_later_keeps_its_last_good_rules(site, text):
    read = reader(**site.options)
    before = hosts(read())
    (site.folder / "api.yaml").write_text(text)
    reading = read()
    assert (hosts(reading), len(reading.errors)) == (before, 1)
    with pytest.raises(InvalidFile, match=r"api\.yaml"):
        reader(**site.options)()


def test_the_last_environment_can_be_removed(site):
    read = reader(**site.options)
    read()
    for path in site.folder.iterdir():
        path.unlink()
    assert hosts(read()) == {}


def test_a_folder_that_cannot_be_listed_says_so_and_keeps_its_rules(site, tmp_path):
    running, starting = reader(**site.options), reader(**site.options)
    before = hosts(running())
    site.folder.rename(tmp_path / "elsewhere")
    with pytest.raises(InvalidFile, match="Cannot list the folder: No such file"):
        starting()
    reading = running()
    assert hosts(reading) == before != {}
    assert "Cannot list the folder" in reading.errors[0].message


def test_what_is_missing_is_named(site):
    with pytest.raises(CannotRun, match=r"2 environments.*--token-key"):
        reader(config=site.folder)()
    with pytest.raises(CannotRun, match="--config FOLDER"):
        reader(token_key=site.key)
    options = site.with_vault(api="a-long-secret")
    options["vault"].write_text(options["vault"].read_text().replace('"environment": "api", ', ""))
    with pytest.raises(InvalidFile, match="whose sandboxes may use API_KEY"):
        reader(**options)()


def test_an_option_draws_a_warning_only_if_no_environment_has_a_use_for_it(site):
    warnings = reader(allow_tcp=((OTHER, 22), (BLOCKED, 22)), **site.options)().warnings
    assert [x.message.split()[0] for x in warnings] == [f"{BLOCKED}:22"]


def run_token(site, *more):
    who = "--sandbox", "job-7", "--environment", "api"
    return CliRunner().invoke(main, ["token", "--token-key", str(site.key), *who, *more])


def test_token_signs_with_the_first_key(site):
    site.key.write_bytes(f"\ufeff# new\r\n {NEW_KEY} \r\n\r\n{KEY}".encode())
    more = "--ttl", "2h", "--proxy", "proxy.example.com:8080", "--format", "json"
    start = time.time()
    made = json.loads(run_token(site, *more).stdout)
    assert made["url"] == f"http://job-7:{made['token']}@proxy.example.com:8080"
    claims = verify(f"Bearer {made['token']}".encode(), (NEW_KEY.encode(),))
    assert start <= claims.expires - 7200 <= time.time() + 1


@pytest.mark.parametrize("more", ["--ttl=0", "--ttl=1w", "--sandbox=a b", "--environment="])
def test_token_rejects_a_bad_value(site, more):
    result = run_token(site, more)
    assert (result.exit_code, result.stdout) == (2, "")


@pytest.mark.parametrize(
    "text",
    ["", "# none", "SHORT", f"{KEY} SHORT", f"{KEY}\n" * 17, f'{{"kty":"oct","k":"SHORT{KEY}"}}'],
)
def test_a_bad_key_file_is_explained_and_not_quoted(site, text):
    site.key.write_text(text)
    result = run_token(site)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "openssl rand -hex 32" in result.stderr
    assert "SHORT" not in result.stderr
