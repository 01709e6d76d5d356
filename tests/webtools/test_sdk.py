"""Our shapes against the types of Anthropic's SDK, and the example against the SDK itself."""

import json
import runpy
from pathlib import Path
from typing import get_args

import anthropic
import msgspec
import pytest
from anthropic.types import beta
from anthropic.types.beta import sessions

from egressgate.rules import events
from tests.support import events as e
from tests.support.messages import response
from tests.support.origins import HttpOrigin
from tests.support.policies import API

ROOT = Path(__file__).parents[2]


def members(union):
    """The classes of a discriminated union, by their `type`."""
    classes = get_args(get_args(union)[0])
    return {get_args(x.model_fields["type"].annotation)[0]: x for x in classes}


THEIRS = members(sessions.BetaManagedAgentsSessionEvent)
SAMPLES = [
    *e.said("a", e.page("b"), e.pdf("Yw==")),
    *e.outcome("a"),
    *e.searched("https://example.com"),
    *e.custom("a", e.text("b"), session_thread_id="t", evaluated_permission="allow"),
    *e.mcp("a", e.text("b")),
    *e.started("t", "a"),
    *e.sent("t", "a", "b"),
    *e.received("t", "a", "b"),
    *e.error("mcp_connection_failed_error", "a", mcp_server_name="b"),
    *e.error("credential_host_unreachable_error", "a", credential_id="b", vault_id="c"),
    *e.updated(e.agent(servers={"a": "https://example.com"}, custom="b", delegates=[e.agent("c")])),
    e.event("user.tool_confirmation", tool_use_id="a", result="deny"),
]


def validate(event):
    """The SDK's models keep fields that they do not know, so look for those as well."""
    model = THEIRS[event["type"]].model_validate(event)
    parts = [model, *(getattr(model, "content", None) or ()), getattr(model, "error", model)]
    assert [x.model_extra for x in parts if x.model_extra] == []
    return model


@pytest.mark.parametrize("kind", events.TYPES)
def test_we_read_only_their_fields_and_require_none_that_is_optional(kind):
    theirs = THEIRS[kind].model_fields
    for field in msgspec.structs.fields(events.TYPES[kind]):
        if field.required:
            assert theirs[field.encode_name].is_required()
        else:
            assert field.encode_name in {*theirs, "session_thread_id"}


def test_the_samples_are_valid_and_read_alike_as_objects(session):
    assert {x["type"] for x in SAMPLES} == set(events.TYPES)
    web = session()
    for sample in SAMPLES:
        web.feed(model := validate(sample))
        if sample["type"] != "session.updated":
            assert events.parse_event(model.model_dump(mode="json")) == events.parse_event(sample)
    assert web.judge("https://example.com").reason == "host_not_allowed"


def test_the_error_codes_are_theirs():
    theirs = beta.BetaWebFetchToolResultErrorCode, beta.BetaWebSearchToolResultErrorCode
    assert set(events.ERROR_CODES) == {code for codes in theirs for code in get_args(codes)}


@pytest.mark.parametrize(
    "reply",
    [response(b"<html><title>a</title>b"), response(b"%PDF-1.4"), response(status=404)],
    ids=["page", "pdf", "error"],
)
def test_an_answer_is_a_valid_event(session, origin, reply):
    origin.app = lambda _: reply
    use = e.custom("get", given={"url": origin.url()})[0]
    answer = session(origin.url()).answer(use)
    params = sessions.BetaManagedAgentsUserCustomToolResultEventParams
    assert set(answer) == set(params.__annotations__)
    assert validate(answer | {"id": "sevt"}).custom_tool_use_id == use["id"]


def test_a_call_that_was_denied_permission_is_not_run(session, origin):
    use = e.custom("get", given={"url": origin.url()}, evaluated_permission="deny")[0]
    assert session(origin.url()).answer(use)["is_error"]
    assert not origin.dialled()


def test_the_example_answers_a_mock_of_the_api(policy, origin, log, monkeypatch):
    monkeypatch.chdir(log.path.parent)
    example = runpy.run_path(ROOT / "examples/fetch_tool.py")
    agent = e.agent(fetch={"enabled": False})
    agent["tools"].append(example["TOOL"])
    asked = [("allow", "/old"), ("allow", "/new"), ("allow", "/new?data"), ("deny", "/new")]
    asked += [(None, "/old"), (None, "/new")]
    stream = [
        e.custom("fetch_page", given={"url": origin.url(path=path)}, evaluated_permission=may)[0]
        for may, path in asked
    ]
    waiting = {"type": "requires_action", "event_ids": [stream[0]["id"], stream[4]["id"]]}
    for reason in waiting, waiting, {"type": "end_turn"}:
        stream.append(e.event("session.status_idle", stop_reason=reason))
    sent = []

    def api(request):
        path = request.target.partition("?")[0]
        if path.endswith("/stream"):
            body = "".join(f"event: {x['type']}\ndata: {json.dumps(x)}\n\n" for x in stream)
            return response(body.encode(), {"Content-Type": "text/event-stream"})
        if request.method == "POST":
            sent.extend(json.loads(request.body)["events"])
        earlier = {"data": e.said(origin.url(path="/old")), "next_page": None}
        body = earlier if path.endswith("/events") else {"agent": agent}
        return response(json.dumps(body).encode(), {"Content-Type": "application/json"})

    with HttpOrigin(api) as server:
        client = anthropic.Anthropic(
            api_key="none",
            base_url=server.url("127.0.0.1"),
            http_client=anthropic.DefaultHttpxClient(trust_env=False),
        )
        rules = policy(add_host={API: "127.0.0.1"})
        example["run_turn"](client, "sesn_1", rules, f"Read {origin.url(path='/new')}")
    assert [x["is_error"] for x in sent[1:]] == [False, False, True, False]
    assert [x.target for x in origin.requests] == ["/old", "/new", "/old"]
    assert [x["decision"] for x in log.decisions()] == ["allow", "allow", "deny", "allow"]
