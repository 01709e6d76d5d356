"""Run web_fetch on your own machine, as a custom tool, under the API's rules.

    python examples/fetch_tool.py SESSION_ID environment.yaml "Summarise https://api.example.com/"

The session's agent needs TOOL among its tools, with the built-in web_fetch turned off.
"""

import sys
from typing import Any

import anthropic

import egressgate

TOOL = {
    "type": "custom",
    "name": "fetch_page",
    "description": "Fetch a web page whose URL you have been given, and return its text.",
    "input_schema": {"type": "object", "properties": {"url": {"type": "string"}}},
}


def run_turn(client: Any, session_id: str, policy: egressgate.Policy, prompt: str) -> None:
    sessions = client.beta.sessions
    agent = sessions.retrieve(session_id).agent
    web = egressgate.WebSession(policy, agent, fetch_tool="fetch_page", log="decisions.jsonl")
    with sessions.events.stream(session_id) as stream:
        for event in sessions.events.list(session_id):  # with the stream open, so none is missed
            web.feed(event)
        message = {"type": "user.message", "content": [{"type": "text", "text": prompt}]}
        web.feed(message)
        sessions.events.send(session_id, events=[message])
        undecided = {}  # a call without a decision is run only once the session waits for it
        for event in stream:
            web.feed(event)
            if event.type == "agent.custom_tool_use" and event.name == "fetch_page":
                if event.evaluated_permission == "allow":
                    sessions.events.send(session_id, events=[web.answer(event)])
                elif event.evaluated_permission is None:
                    undecided[event.id] = event
            elif event.type == "session.status_idle":
                if event.stop_reason.type != "requires_action":
                    return
                for call in undecided.keys() & event.stop_reason.event_ids:
                    sessions.events.send(session_id, events=[web.answer(undecided.pop(call))])


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    run_turn(anthropic.Anthropic(), sys.argv[1], egressgate.load(sys.argv[2]), sys.argv[3])
