"""The JSON Schemas agree with the code that reads and writes those files."""

import json
from importlib.resources import files
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from egressgate.files.problems import Report
from egressgate.files.vault import read_vault
from egressgate.parity.engine import model
from egressgate.parity.engine.stored import read_results, results_as_json


def validator(name):
    schema = json.loads(files("egressgate").joinpath(name).read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


VAULT = validator("files/vault.schema.json")
RESULTS = validator("parity/probe-results.schema.json")
NETWORKING = {"type": "limited", "allowed_hosts": ["api.example.com", "*.example.org", "192.0.2.1"]}
AUTH = {
    "type": "environment_variable",
    "secret_name": "KEY",
    "secret_value_env": "KEY",
    "networking": NETWORKING,
}
BAD_HOSTS = (
    "https://example.com",
    "example.com:443",
    "example.com/v1",
    "*",
    ".example.com",
    "::1",
    "",
)
AUTH_CHANGES = [
    ({}, True),
    ({"secret_value_env": None, "secret_value": "text"}, True),
    ({"secret_value_env": None, "secret_value_file": "key.txt"}, True),
    ({"networking": {"type": "unrestricted"}}, True),
    ({"networking": {**NETWORKING, "allowed_hosts": ["example.com"] * 16}}, True),
    ({"injection_location": {"header": True}}, True),
    ({"injection_location": {"header": None, "body": True}}, True),
    ({"type": "static_bearer", "token": "text"}, True),
    ({"type": "other"}, False),
    ({"secret_name": "1KEY"}, False),
    ({"secret_value": "text"}, False),
    ({"secret_value_env": None}, False),
    ({"secret": "text"}, False),
    ({"networking": None}, False),
    ({"networking": {"type": "limited"}}, False),
    ({"networking": {**NETWORKING, "type": "unrestricted"}}, False),
    ({"networking": {**NETWORKING, "allowed_hosts": ["example.com"] * 17}}, False),
    *(({"networking": {**NETWORKING, "allowed_hosts": [x]}}, False) for x in BAD_HOSTS),
    ({"injection_location": None}, False),
    ({"injection_location": {"header": False}}, False),
    ({"injection_location": {"header": True, "query": True}}, False),
]
OUTER_CHANGES = [
    {},
    {"environment": "a", "display_name": "A", "metadata": {"a": "b"}},
    {"environment": None},
    {"archived_at": "2026-11-13T00:00:00Z"},
    {"archived_at": None},
    {"name": "a"},
    {"auth": "text"},
]


def is_read(write, document):
    report = Report("vault.json")
    read_vault(write(json.dumps(document), report.file), report, with_secrets=False)
    return not report.errors


@pytest.mark.parametrize(("change", "is_valid"), AUTH_CHANGES)
def test_a_credential(write, change, is_valid):
    document = {"credentials": [{"auth": AUTH | change}]}
    assert (VAULT.is_valid(document), is_read(write, document)) == (is_valid, is_valid)


@given(st.lists(st.sampled_from(AUTH_CHANGES), max_size=2), st.sampled_from(OUTER_CHANGES))
def test_the_vaults_schema_and_reader_agree(write, changes, outer):
    auth = AUTH | {key: value for change, _ in changes for key, value in change.items()}
    document = {"credentials": [{"auth": auth, **outer}]}
    assert VAULT.is_valid(document) == is_read(write, document)


def test_stored_probe_results():
    stored = json.loads((Path(__file__).parents[1] / "probe/format-1.json").read_text())
    RESULTS.validate(stored)
    assert not RESULTS.is_valid({**stored, "format": 2})
    assert not RESULTS.is_valid({**stored, "probes": [{**stored["probes"][0], "outcome": "new"}]})


def test_probe_results_as_they_are_written_now(write):
    probe = model.Probe("listed", "example.com", 443, True, True)
    results = [
        model.Result(probe, route, model.Sighting("reply", "HTTP 200"), False, outcome, status)
        for route in get_args(model.Route)
        for outcome in get_args(model.Outcome)
        for status in get_args(model.Status)
    ]
    text = results_as_json(model.Plan(None, [probe]), results, "pass", "All is well.")
    RESULTS.validate(document := json.loads(text))
    assert document["probes"][0].keys() == RESULTS.schema["$defs"]["probe"]["properties"].keys()
    assert read_results(write(text, "results.json"))[probe.id].outcome == "reached"
